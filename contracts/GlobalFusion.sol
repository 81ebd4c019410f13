// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {AreaFusion} from "./AreaFusion.sol";
import "./Interfaces.sol";
import {Kind, Malformed, Statements} from "./Statements.sol";
import {Step, Terms, TermsReader} from "./Terms.sol";

// State is written after `registry.append`. That cannot re-enter: the registry is the contract that
// created this one, and it calls nothing but the ecrecover precompile.
// slither-disable-start reentrancy-no-eth

/// @title SC_g: runs a task from its terms to its end, and takes the area and global models.
contract GlobalFusion is IGlobalFusion {
    using Statements for bytes;
    using TermsReader for Terms;

    enum Phase {
        Unknown,
        Joining,
        Fusing,
        SigningOff,
        Reached,
        Exhausted,
        Cancelled,
        NoModel
    }

    enum Purpose {
        Updates,
        AreaModels,
        GlobalModels,
        Rotation
    }

    struct Receipt {
        uint32 round;
        uint64 time;
    }

    struct Task {
        Phase phase;
        uint32 round;
        uint64 deadline; // of joining, of the updates or of the sign-off, by phase
        bool clusteringRound;
        bool hasFirstModel;
        bool hasResult;
        bool reached;
        uint32 issuer;
        uint32 joinedCount;
        bytes32 base;
        bytes32 proposed;
        bytes32 termsHash;
        Terms terms;
        mapping(uint256 position => bool) joined;
        mapping(uint256 area => Receipt) areaModels;
        mapping(bytes32 channelAndEpoch => bool) channels;
    }

    uint256 private constant CONTENT_BYTES = 12; // size (8), channel (4)
    uint256 private constant VERDICT_BYTES = 13; // record (4), reason (1), weight (8)

    IKeyRegistry private immutable registry;
    IAreaFusion public immutable areaFusion;
    uint32 public taskCount;
    mapping(uint32 id => Task) private tasks;

    error WrongTask(uint32 task, uint32 next);
    error TaskEnded(uint32 task);
    error WrongTerms(bytes32 terms, bytes32 expected);
    error WrongRound(uint32 round, uint32 current);
    error WrongBase(bytes32 base, bytes32 expected);
    error WrongModel(bytes32 digest, bytes32 expected);
    error TooEarly(uint256 time, uint256 deadline);
    error VerdictCount(uint256 verdicts, uint256 inputs);

    constructor(IKeyRegistry registry_) {
        registry = registry_;
        areaFusion = new AreaFusion(registry_);
    }

    /// @notice Details: the terms. Digest: the first model's.
    function open(bytes calldata signed) external {
        registry.append(signed, Kind.Open);
        registry.requireRole(signed.author(), ISSUER);
        uint32 id = ++taskCount;
        require(signed.task() == id, WrongTask(signed.task(), id));
        Task storage task = tasks[id];
        task.terms.read(signed.details());
        task.issuer = signed.author();
        task.base = signed.digest();
        task.termsHash = signed.hash();
        _enter(task, Phase.Joining, Step.Join);
        for (uint16 area = 0; area < task.terms.areaCount(); ++area) {
            areaFusion.openArea(id, area, task.terms.starts[area + 1] - task.terms.starts[area]);
        }
    }

    /// @notice Consent. Details: the author's position in the roster (4). Context: the terms' hash.
    function join(bytes calldata signed) external {
        registry.append(signed, Kind.Join);
        Task storage task = _running(signed.task());
        Terms storage terms = task.terms;
        require(signed.context() == task.termsHash, WrongTerms(signed.context(), task.termsHash));
        uint256 position = signed.details().uintAt(0, 4);
        require(signed.details().length == 4 && position < terms.roster.length, Malformed());
        _requireAuthor(signed, terms.roster[position]);
        uint8 role = position == 0 ? GLOBAL_SERVER : position < terms.starts[0] ? AREA_SERVER : PARTICIPANT;
        registry.requireRole(signed.author(), role);
        require(!task.joined[position], AlreadyJoined(signed.author(), signed.task()));
        task.joined[position] = true;
        ++task.joinedCount;
        _startIfReady(task);
        if (role == PARTICIPANT) {
            uint16 area = _area(task, signed);
            require(terms.starts[area] <= position && position < terms.starts[area + 1], WrongArea(area));
            areaFusion.seat(signed.task(), signed.author(), area);
        }
    }

    /// @notice Details: size (8), purpose (4), public key (32). Context: the registry's epoch.
    function openChannel(bytes calldata signed) external {
        registry.append(signed, Kind.Channel);
        Task storage task = _running(signed.task());
        uint256 number = signed.details().uintAt(8, 4);
        require(signed.hasContent() && signed.details().length == 44 && number < 4, Malformed());
        Purpose purpose = Purpose(number);
        uint256 epoch = registry.epoch();
        require(uint256(signed.context()) == epoch, StaleKeys(uint256(signed.context()), epoch));
        require(purpose == Purpose.Updates || signed.area() == 0, WrongArea(signed.area()));
        if (purpose == Purpose.Updates) {
            _requireServer(task, signed, 1 + uint256(_area(task, signed)));
        } else if (purpose == Purpose.AreaModels) {
            _requireServer(task, signed, 0);
        } else if (purpose == Purpose.GlobalModels) {
            _requireAuthor(signed, task.issuer);
        } else {
            require(task.clusteringRound, WrongPhase());
            require(areaFusion.isSeated(signed.task(), signed.author()), NotJoined(signed.author(), signed.task()));
            epoch = 0; // All group means must be rotated by one secret.
        }
        bytes32 slot = keccak256(abi.encode(purpose, signed.area(), epoch));
        require(!task.channels[slot], AlreadySubmitted(signed.author()));
        task.channels[slot] = true;
    }

    /// @notice Details: size (8), channel (4).
    function submitFirstModel(bytes calldata signed) external {
        Task storage task = _append(signed, Kind.FirstModel);
        require(task.phase == Phase.Joining, WrongPhase());
        _requireAuthor(signed, task.issuer);
        require(!task.hasFirstModel, AlreadySubmitted(signed.author()));
        require(signed.digest() == task.base, WrongModel(signed.digest(), task.base));
        _requireBy(task.deadline);
        require(signed.hasContent() && signed.details().length == CONTENT_BYTES, Malformed());
        task.hasFirstModel = true;
        _startIfReady(task);
    }

    /// @notice Details: size (8), channel (4), a verdict for each update. No CID: no quorum.
    function submitAreaModel(bytes calldata signed) external {
        Task storage task = _append(signed, Kind.AreaModel);
        require(task.phase == Phase.Fusing && !task.clusteringRound, WrongPhase());
        uint16 area = _area(task, signed);
        _requireServer(task, signed, 1 + uint256(area));
        require(task.areaModels[area].round != task.round, AlreadySubmitted(signed.author()));
        (uint256 count, uint256 closesAt) = _closedList(task, signed.task(), area);
        _requireBy(closesAt + task.terms.secondsFor(Step.AreaModel));
        _requireVerdicts(signed, count);
        task.areaModels[area] = Receipt(task.round, uint64(block.timestamp));
    }

    /// @notice As an area model, with a verdict for each area model. No CID: the round is void.
    function submitGlobalModel(bytes calldata signed) external {
        _propose(signed, Kind.GlobalModel);
    }

    /// @notice The medoids, with a verdict for each participant's group means.
    function submitClustering(bytes calldata signed) external {
        _propose(signed, Kind.Clustering);
    }

    /// @notice Details: nothing, or the score in billionths (16). Digest: the result's.
    function signOff(bytes calldata signed) external {
        Task storage task = _review(signed, Kind.SignOff);
        bytes calldata score = signed.details();
        require(score.length == 0 || score.length == 16, Malformed());
        if (!task.clusteringRound) {
            task.base = task.proposed;
            task.reached = task.terms.hasTheta && score.length == 16
                && int128(uint128(score.uintAt(0, 16))) >= task.terms.theta;
        }
        task.hasResult = true;
        _nextRound(task);
    }

    /// @notice Voids the round. The audit says which side was wrong.
    function dispute(bytes calldata signed) external {
        _nextRound(_review(signed, Kind.Dispute));
    }

    /// @notice Any member may close a round whose last deadline has passed.
    function timeOut(bytes calldata signed) external {
        Task storage task = _append(signed, Kind.Timeout);
        uint256 deadline = task.phase == Phase.Fusing ? _fusionDeadline(task, signed.task()) : task.deadline;
        require(block.timestamp > deadline, TooEarly(block.timestamp, deadline));
        if (task.hasFirstModel) _nextRound(task);
        else task.phase = Phase.NoModel;
    }

    /// @notice By the issuer or the operator. Context: the terms' hash.
    function cancel(bytes calldata signed) external {
        registry.append(signed, Kind.Cancel);
        Task storage task = _running(signed.task());
        require(signed.context() == task.termsHash, WrongTerms(signed.context(), task.termsHash));
        if (signed.author() != registry.operator()) _requireAuthor(signed, task.issuer);
        task.phase = Phase.Cancelled;
    }

    function openRound(uint32 id, uint32 round, bytes32 base) external view returns (uint256, bool) {
        Task storage task = _current(id, round, base);
        require(task.phase == Phase.Fusing, WrongPhase());
        return (task.deadline, task.clusteringRound);
    }

    function status(uint32 id) external view returns (Phase phase, uint32 round, bytes32 base) {
        return (tasks[id].phase, tasks[id].round, tasks[id].base);
    }

    function _propose(bytes calldata signed, Kind kind) private {
        Task storage task = _append(signed, kind);
        require(task.phase == Phase.Fusing && task.clusteringRound == (kind == Kind.Clustering), WrongPhase());
        _requireServer(task, signed, 0);
        uint256 inputs = 0;
        for (uint16 area = 0; area < task.terms.areaCount(); ++area) {
            if (task.clusteringRound) {
                (uint256 count,) = _closedList(task, signed.task(), area);
                inputs += count;
            } else if (task.areaModels[area].round == task.round) {
                ++inputs;
            } else {
                uint256 due = _settlesAt(task, signed.task(), area);
                require(block.timestamp > due, TooEarly(block.timestamp, due));
            }
        }
        _requireBy(_fusionDeadline(task, signed.task()));
        _requireVerdicts(signed, inputs);
        if (signed.hasContent()) {
            task.proposed = signed.digest();
            _enter(task, Phase.SigningOff, Step.SignOff);
        } else {
            _nextRound(task);
        }
    }

    function _review(bytes calldata signed, Kind kind) private returns (Task storage task) {
        task = _append(signed, kind);
        require(task.phase == Phase.SigningOff, WrongPhase());
        _requireAuthor(signed, task.issuer);
        require(signed.digest() == task.proposed, WrongModel(signed.digest(), task.proposed));
        _requireBy(task.deadline);
    }

    function _startIfReady(Task storage task) private {
        if (task.phase == Phase.Joining && task.hasFirstModel && task.joinedCount == task.terms.roster.length) {
            _nextRound(task);
        }
    }

    /// @dev The one place where a task goes on or stops.
    function _nextRound(Task storage task) private {
        if (task.reached || task.round >= task.terms.rounds) {
            if (!task.hasResult || !task.terms.clustering || task.clusteringRound) {
                task.phase = !task.hasResult ? Phase.NoModel : task.reached ? Phase.Reached : Phase.Exhausted;
                return;
            }
            task.clusteringRound = true;
            task.hasResult = false; // A clustering task's result is its medoids.
        }
        ++task.round;
        _enter(task, Phase.Fusing, Step.Update);
    }

    function _enter(Task storage task, Phase phase, Step step) private {
        task.phase = phase;
        task.deadline = uint64(block.timestamp) + task.terms.secondsFor(step);
    }

    function _list(Task storage task, uint32 id, uint16 area)
        private
        view
        returns (uint256 count, bool full, uint256 closesAt)
    {
        (count, closesAt) = areaFusion.list(id, area, task.round);
        return closesAt > 0 ? (count, true, closesAt) : (count, false, task.deadline);
    }

    /// @dev Refuses while a participant could still submit. Nobody waits for a revoked one.
    function _closedList(Task storage task, uint32 id, uint16 area) private view returns (uint256, uint256) {
        (uint256 count, bool full, uint256 closesAt) = _list(task, id, area);
        if (!full && block.timestamp <= closesAt) {
            for (uint256 i = task.terms.starts[area]; i < task.terms.starts[area + 1]; ++i) {
                uint32 member = task.terms.roster[i];
                require(
                    areaFusion.lastRound(id, member) == task.round || registry.isRevoked(member),
                    TooEarly(block.timestamp, closesAt)
                );
            }
        }
        return (count, closesAt);
    }

    /// @dev When the global server has, or stops waiting for, what this area owes it.
    function _settlesAt(Task storage task, uint32 id, uint16 area) private view returns (uint256) {
        if (task.areaModels[area].round == task.round) return task.areaModels[area].time;
        (,, uint256 closesAt) = _list(task, id, area);
        return task.clusteringRound ? closesAt : closesAt + task.terms.secondsFor(Step.AreaModel);
    }

    function _fusionDeadline(Task storage task, uint32 id) private view returns (uint256) {
        uint256 settled = 0;
        for (uint16 area = 0; area < task.terms.areaCount(); ++area) {
            settled = Math.max(settled, _settlesAt(task, id, area));
        }
        return settled + task.terms.secondsFor(Step.GlobalModel);
    }

    /// @dev Records a statement about the current round, whose context is the base's digest.
    function _append(bytes calldata signed, Kind kind) private returns (Task storage) {
        registry.append(signed, kind);
        return _current(signed.task(), signed.round(), signed.context());
    }

    function _current(uint32 id, uint32 round, bytes32 base) private view returns (Task storage task) {
        task = _running(id);
        require(round == task.round, WrongRound(round, task.round));
        require(base == task.base, WrongBase(base, task.base));
    }

    function _running(uint32 id) private view returns (Task storage task) {
        task = tasks[id];
        if (task.phase == Phase.Unknown) revert WrongTask(id, taskCount + 1);
        require(task.phase <= Phase.SigningOff, TaskEnded(id));
    }

    function _area(Task storage task, bytes calldata signed) private view returns (uint16 area) {
        area = signed.area();
        require(area < task.terms.areaCount(), WrongArea(area));
    }

    function _requireServer(Task storage task, bytes calldata signed, uint256 position) private view {
        _requireAuthor(signed, task.terms.roster[position]);
        require(task.joined[position], NotJoined(signed.author(), signed.task()));
    }

    function _requireAuthor(bytes calldata signed, uint32 expected) private pure {
        require(signed.author() == expected, WrongAuthor(signed.author(), expected));
    }

    function _requireBy(uint256 deadline) private view {
        require(block.timestamp <= deadline, Late(block.timestamp, deadline));
    }

    function _requireVerdicts(bytes calldata signed, uint256 inputs) private pure {
        uint256 length = signed.details().length;
        require(length >= CONTENT_BYTES && (length - CONTENT_BYTES) % VERDICT_BYTES == 0, Malformed());
        uint256 verdicts = (length - CONTENT_BYTES) / VERDICT_BYTES;
        require(verdicts == inputs, VerdictCount(verdicts, inputs));
    }
}
// slither-disable-end reentrancy-no-eth
