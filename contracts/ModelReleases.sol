// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import "./Checks.sol";
import {KeyRegistry} from "./KeyRegistry.sol";
import {ModelIndex} from "./ModelIndex.sol";
import "./Statements.sol";

// State is written after calls to the deployment's own contracts, which call no other.
// `append` gives a statement's hash, which most calls do not need. It reverts on any fault.
// slither-disable-start reentrancy-no-eth,unused-return

/// @title Named, versioned model files, and the stages that approvers move them to.
/// @notice A name stays with its first publisher, who owns it. A version is never overwritten.
/// @dev Every call also requires a valid signature by an author that is a member and not revoked.
contract ModelReleases {
    struct Gate {
        uint8 quorum;
        uint32[] approvers;
        mapping(bytes32 model => mapping(uint32 approver => bool)) approvals;
        mapping(bytes32 model => bool) passed;
    }

    struct Name {
        uint32 owner;
        uint32 revision;
        uint8 stageCount;
        mapping(uint32 member => bool) publishers;
        mapping(string version => bytes32 id) versions;
        mapping(string stage => Gate) stages;
    }

    uint256 private constant MAX_TEXT = 255;
    uint256 private constant MAX_STAGE_TEXT = 31;
    uint8 private constant MAX_STAGES = 16;

    KeyRegistry private immutable registry = KeyRegistry(msg.sender);
    ModelIndex private immutable modelIndex = ModelIndex(KeyRegistry(msg.sender).modelIndex());
    mapping(string name => Name) private names;
    mapping(bytes32 statement => bool) private shared;

    event Shared(uint32 indexed author, bytes32 indexed publicKey, string cid, uint32[] readers);
    /// @param digest The SHA-256 of the published file.
    event Published(
        bytes32 indexed id,
        bytes32 indexed digest,
        uint32 indexed author,
        string name,
        string version,
        string cid,
        bytes32[] parents
    );
    event PublisherSet(uint32 indexed member, string name, bool allowed);
    event StageSet(uint32 indexed author, string name, string stage, uint8 quorum, uint32[] approvers);
    event Approved(bytes32 indexed model, uint32 indexed author, string stage, bool passed);

    error NotApprover(uint32 author);
    error VersionTaken();

    /// @notice Wraps a release's key to readers.
    /// @dev Requirements: the current epoch; each statement once.
    function share(Share calldata wraps, Signature calldata by) external {
        bytes32 statement = registry.append(Kind.Share, abi.encode(wraps), by);
        Checks.requireCid(wraps.cid);
        registry.requireEpoch(wraps.epoch);
        require(!shared[statement], AlreadySubmitted(by.author));
        shared[statement] = true;
        emit Shared(by.author, wraps.publicKey, wraps.cid, wraps.readers);
    }

    /// @notice Publishes a version of a name. The author becomes the owner of a new name.
    /// @dev Requirements: a name and a version of 1 to 255 ASCII characters; by the name's owner or one of its
    /// publishers; a new version; parents that `ModelIndex` knows.
    function publish(Release calldata release, Signature calldata by) external {
        bytes32 id = registry.append(Kind.Publish, abi.encode(release), by);
        Checks.requireCid(release.cid);
        Checks.requireAscii(release.version, 1, MAX_TEXT);
        Name storage name = _claim(release.name, by.author);
        if (!name.publishers[by.author]) Checks.requireAuthor(by.author, name.owner);
        require(name.versions[release.version] == 0, VersionTaken());
        name.versions[release.version] = id;
        modelIndex.requireParents(release.parents);
        emit Published(id, release.digest, by.author, release.name, release.version, release.cid, release.parents);
        modelIndex.add(
            Model({
                id: id,
                digest: release.digest,
                task: 0,
                round: 0,
                author: by.author,
                owner: name.owner,
                signer: registry.signerOf(by.author),
                cid: release.cid,
                name: release.name,
                version: release.version,
                parents: release.parents
            })
        );
    }

    /// @notice Lets another member publish under a name, or stops that.
    /// @dev Requirements: by the name's owner, or of a new name; the name's revision.
    function setPublisher(Publisher calldata publisher, Signature calldata by) external {
        registry.append(Kind.Publisher, abi.encode(publisher), by);
        Name storage name = _claim(publisher.name, by.author);
        Checks.requireAuthor(by.author, name.owner);
        _revise(name, publisher.revision);
        name.publishers[publisher.member] = publisher.allowed;
        emit PublisherSet(publisher.member, publisher.name, publisher.allowed);
    }

    /// @notice Gives a name a stage, or changes the stage's approvers and quorum.
    /// @dev Requirements: a stage of 1 to 31 ASCII characters; 1 to 32 approvers, by rising id; the name's
    /// revision. The owner makes a new stage, up to 16. A change needs the endorsement of the present quorum.
    function setStage(Stage calldata stage, Signature calldata by) external {
        bytes32 statement = registry.append(Kind.Stage, abi.encode(stage), by);
        Checks.requireAscii(stage.stage, 1, MAX_STAGE_TEXT);
        Checks.requireVoters(stage.approvers, stage.quorum);
        require(stage.quorum > 0, Malformed());
        Name storage name = _claim(stage.name, by.author);
        Gate storage gate = name.stages[stage.stage];
        if (gate.quorum == 0) {
            Checks.requireAuthor(by.author, name.owner);
            require(++name.stageCount <= MAX_STAGES, Malformed());
        }
        registry.requireQuorum(statement, by.author, gate.approvers, gate.quorum);
        _revise(name, stage.revision);
        (gate.quorum, gate.approvers) = (stage.quorum, stage.approvers);
        emit StageSet(by.author, stage.name, stage.stage, stage.quorum, stage.approvers);
    }

    /// @notice Approves a release for a stage of its own name. It reaches the stage with the quorum's last vote.
    /// @dev Requirements: a known release; by one of the stage's approvers, once. The revoked do not count.
    function approve(Approval calldata approval, Signature calldata by) external {
        registry.append(Kind.Approve, abi.encode(approval), by);
        Gate storage gate = names[modelIndex.nameOf(approval.model)].stages[approval.stage];
        mapping(uint32 => bool) storage approvals = gate.approvals[approval.model];
        (bool isApprover, uint256 votes) = (false, 1);
        for (uint256 i = 0; i < gate.approvers.length; ++i) {
            uint32 approver = gate.approvers[i];
            if (approver == by.author) isApprover = true;
            else if (approvals[approver] && !registry.isRevoked(approver)) ++votes;
        }
        require(isApprover, NotApprover(by.author));
        require(!approvals[by.author], AlreadySubmitted(by.author));
        approvals[by.author] = true;
        emit Approved(approval.model, by.author, approval.stage, votes >= gate.quorum);
        if (votes >= gate.quorum && !gate.passed[approval.model]) {
            gate.passed[approval.model] = true;
            modelIndex.addStage(approval.model, approval.stage);
        }
    }

    /// @notice Enters the predecessor's next models, with the owners of their names.
    /// @dev Requirements: those of the registry's `appendCarry`.
    function carryModels(CarriedModels calldata carried, Signature calldata by) external {
        registry.appendCarry(Kind.CarryModels, abi.encode(carried), by, carried.remaining);
        for (uint256 i = 0; i < carried.models.length; ++i) {
            Model calldata model = carried.models[i].model;
            if (bytes(model.name).length != 0) {
                names[model.name].owner = model.owner;
                names[model.name].versions[model.version] = model.id;
            }
            modelIndex.carry(carried.models[i]);
        }
    }

    /// @notice A name's owner, and a release's id for `ModelIndex.facts`. Each is 0 if there is none.
    function releaseOf(string calldata name, string calldata version) external view returns (uint32 owner, bytes32 id) {
        return (names[name].owner, names[name].versions[version]);
    }

    function stageOf(string calldata name, string calldata stage)
        external
        view
        returns (uint8 quorum, uint32[] memory approvers)
    {
        Gate storage gate = names[name].stages[stage];
        return (gate.quorum, gate.approvers);
    }

    function _claim(string calldata text, uint32 author) private returns (Name storage name) {
        Checks.requireAscii(text, 1, MAX_TEXT);
        name = names[text];
        if (name.owner == 0) name.owner = author;
    }

    /// @dev So that nobody can replay an old change.
    function _revise(Name storage name, uint32 revision) private {
        require(revision == name.revision, StaleRevision(revision, name.revision));
        ++name.revision;
    }
}
// slither-disable-end reentrancy-no-eth,unused-return
