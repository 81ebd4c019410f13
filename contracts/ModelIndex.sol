// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import "./Checks.sol";
import {KeyRegistry} from "./KeyRegistry.sol";
import "./Statements.sol";

// State is written after calls to the deployment's own contracts, which call no other.
// slither-disable-start reentrancy-no-eth

/// @title Every first model, signed-off result and release: where it came from, and whether it is recalled.
/// @notice Start here to trace a model. Any member can claim any digest, so check the `signer`.
contract ModelIndex {
    /// @notice All that the chain knows of a model.
    /// @param stages The stages for which a quorum has approved it.
    /// @param recalled Whether it is recalled, or descends from a model whose recall covers its descendants.
    /// @param ancestryChecked False if it has too many ancestors for one call. Then ask for its parents.
    struct Facts {
        Model model;
        string[] stages;
        bool recalled;
        bool ancestryChecked;
    }

    struct Entry {
        Model model;
        string[] stages;
        bool recalled;
        bool descendantsRecalled;
        mapping(uint32 author => bool) recalledBy;
    }

    /// @dev With this, the ancestors of a task's model are checked without a walk through its rounds.
    struct TaskModels {
        bytes32 first;
        bool recalled; // With its descendants,
        uint32 recalledFrom; // from this round on.
    }

    uint256 private constant MAX_PARENTS = 64;
    uint256 private constant MAX_VISITS = 96;
    uint256 private constant PAGE = 8;

    KeyRegistry private immutable registry = KeyRegistry(msg.sender);
    address private immutable globalFusion = KeyRegistry(msg.sender).globalFusion();
    address private immutable modelReleases = KeyRegistry(msg.sender).modelReleases();
    mapping(bytes32 id => Entry) private entries;
    mapping(bytes32 digest => bytes32[] ids) private claims;
    mapping(bytes32 digest => mapping(address signer => bytes32 id)) private firstClaims;
    mapping(uint32 task => TaskModels) private taskModels;

    event Recalled(
        bytes32 indexed model,
        bytes32 indexed digest,
        uint32 indexed author,
        bool asOperator,
        bool copies,
        bool descendants,
        string reason
    );

    error AlreadyRecalled(bytes32 model);
    error UnknownModel(bytes32 model);

    modifier onlyDeployment() {
        require(msg.sender == globalFusion || msg.sender == modelReleases, OnlyDeployment(msg.sender));
        _;
    }

    /// @notice Stops a task's model or a release, for good.
    /// @dev Requirements: a valid signature by an active member; a known model; by its task's issuer, its
    /// publisher, its name's owner, or as the operator; once for each of them, so that none blocks another.
    function recall(Recall calldata notice, Signature calldata by) external {
        bytes32 statement = registry.append(Kind.Recall, abi.encode(notice), by);
        Entry storage entry = _known(notice.model);
        bool asOperator = registry.isAsOperator(statement, by.author);
        bool isPublisher = entry.model.task == 0 && by.author == entry.model.author;
        if (!asOperator && !isPublisher) Checks.requireAuthor(by.author, entry.model.owner);
        require(!entry.recalledBy[by.author], AlreadyRecalled(notice.model));
        entry.recalledBy[by.author] = true;
        bool descendants = notice.descendants || bytes(notice.cause).length != 0;
        _recall(entry, descendants);
        emit Recalled(
            notice.model, entry.model.digest, by.author, asOperator, notice.copies, descendants, notice.reason
        );
    }

    /// @notice For SC_g and `ModelReleases`: enters a model.
    function add(Model calldata model) public onlyDeployment {
        entries[model.id].model = model;
        claims[model.digest].push(model.id);
        if (firstClaims[model.digest][model.signer] == 0) firstClaims[model.digest][model.signer] = model.id;
        if (model.task != 0 && model.round == 0) taskModels[model.task].first = model.id;
    }

    /// @notice For `ModelReleases`: enters a model of the predecessor.
    function carry(CarriedModel calldata carried) external onlyDeployment {
        add(carried.model);
        if (carried.recalled) _recall(entries[carried.model.id], carried.descendants);
    }

    /// @notice For `ModelReleases`: enters a stage that a release has reached.
    function addStage(bytes32 id, string calldata stage) external onlyDeployment {
        entries[id].stages.push(stage);
    }

    /// @notice The first eight models that claim a digest, oldest first.
    /// @param digest A published file's SHA-256, or the digest of a task's model.
    function find(bytes32 digest) external view returns (Facts[] memory found) {
        found = new Facts[](Math.min(claims[digest].length, PAGE));
        for (uint256 i = 0; i < found.length; ++i) {
            found[i] = facts(claims[digest][i]);
        }
    }

    /// @notice The first model with this digest that a key signed. No other member's claims can hide it.
    function findSignedBy(bytes32 digest, address signer) external view returns (Facts memory) {
        return facts(firstClaims[digest][signer]);
    }

    /// @notice How many models claim a digest, and the id of one of them, counted from 0.
    function claim(bytes32 digest, uint256 number) external view returns (uint256 count, bytes32 id) {
        count = claims[digest].length;
        if (number < count) id = claims[digest][number];
    }

    /// @notice The model with this id, such as another's parent.
    function facts(bytes32 id) public view returns (Facts memory found) {
        Entry storage entry = _known(id);
        (found.model, found.stages) = (entry.model, entry.stages);
        (found.recalled, found.ancestryChecked) = entry.recalled ? (true, true) : _inheritsRecall(id);
    }

    /// @notice A model's name. It is empty unless the model is a release.
    function nameOf(bytes32 id) external view returns (string memory) {
        return _known(id).model.name;
    }

    /// @notice Refuses more than 64 parents, or one that is unknown. A void round's result is never known.
    function requireParents(bytes32[] calldata parents) external view {
        require(parents.length <= MAX_PARENTS, Malformed());
        for (uint256 i = 0; i < parents.length; ++i) {
            _known(parents[i]);
        }
    }

    function _recall(Entry storage entry, bool descendants) private {
        entry.recalled = true;
        if (!descendants) return;
        entry.descendantsRecalled = true;
        TaskModels storage task = taskModels[entry.model.task];
        if (entry.model.task != 0 && (!task.recalled || entry.model.round < task.recalledFrom)) {
            (task.recalled, task.recalledFrom) = (true, entry.model.round);
        }
    }

    function _inheritsRecall(bytes32 id) private view returns (bool recalled, bool checked) {
        bytes32[] memory queue = new bytes32[](MAX_VISITS);
        queue[0] = id;
        uint256 length = 1;
        checked = true;
        for (uint256 next = 0; next < length; ++next) {
            Entry storage entry = entries[queue[next]];
            if (entry.descendantsRecalled) return (true, true);
            if (entry.model.task != 0) {
                TaskModels storage task = taskModels[entry.model.task];
                if (task.recalled && task.recalledFrom <= entry.model.round) return (true, true);
                entry = entries[task.first];
            }
            bytes32[] storage parents = entry.model.parents;
            for (uint256 i = 0; i < parents.length && checked; ++i) {
                if (length == MAX_VISITS) checked = false;
                else queue[length++] = parents[i];
            }
        }
    }

    function _known(bytes32 id) private view returns (Entry storage entry) {
        entry = entries[id];
        require(entry.model.author != 0, UnknownModel(id));
    }
}
// slither-disable-end reentrancy-no-eth
