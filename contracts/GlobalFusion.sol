// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {AreaFusion} from "./AreaFusion.sol";
import "./Checks.sol";
import {KeyRegistry} from "./KeyRegistry.sol";
import {ModelIndex} from "./ModelIndex.sol";
import {ITasks} from "./Rosters.sol";
import "./Statements.sol";

// State is written after calls to the deployment's own contracts, which call no other.
// `append` gives a statement's hash, which most calls do not need. It reverts on any fault.
// slither-disable-start reentrancy-no-eth,unused-return

/// @title SC_g: runs a task from its terms to its end, and takes its first and global models.
/// @notice The issuer opens, signs off and cancels. Nobody can change a task's rules, or extend it.
/// @dev Every call also requires a valid signature by an author that is a member and not revoked.
contract GlobalFusion is ITasks {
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

    struct Task {
        Phase phase;
        uint32 round;
        uint32 rounds;
        uint32 issuer;
        uint40 deadline; // Of joining or of the sign-off, by phase.
        bool clustering;
        bool clusteringRound;
        bool everyoneJoined;
        bool hasFirstModel;
        bool hasResult;
        bool hasTheta;
        bool reached;
        int128 theta;
        Deadlines deadlines;
        bytes32 base;
        bytes32 opening;
        Model next; // The model that is due, or that awaits its sign-off.
        mapping(uint8 purpose => mapping(uint16 area => uint32)) channels;
    }

    KeyRegistry private immutable registry = KeyRegistry(msg.sender);
    AreaFusion private immutable areaFusion = AreaFusion(KeyRegistry(msg.sender).areaFusion());
    ModelIndex private immutable modelIndex = ModelIndex(KeyRegistry(msg.sender).modelIndex());
    uint32 private opened;
    mapping(uint32 id => Task) private tasks;

    event TaskOpened(uint32 indexed task, uint32 indexed author, bytes32 indexed digest, Terms terms);
    event ChannelOpened(uint32 indexed task, uint32 indexed author, uint8 purpose, uint16 area, string cid);
    event FirstModelSubmitted(uint32 indexed task, uint32 indexed author, bytes32 indexed digest, string cid);
    /// @notice A global model or, in a clustering task's last round, the medoids.
    event ResultSubmitted(
        uint32 indexed task, uint32 indexed round, bytes32 indexed digest, uint32 author, string cid, Verdict[] verdicts
    );
    event SignedOff(
        uint32 indexed task, uint32 indexed round, bytes32 indexed digest, uint32 author, bool scored, int128 score
    );
    event Disputed(uint32 indexed task, uint32 indexed round, bytes32 indexed digest, uint32 author);
    event TimedOut(uint32 indexed task, uint32 indexed round, uint32 indexed author);
    event TaskFinished(uint32 indexed task, Phase phase);

    error TaskEnded(uint32 task);
    error WrongBase(bytes32 base, bytes32 expected);
    error WrongModel(bytes32 digest, bytes32 expected);
    error WrongRound(uint32 round, uint32 current);
    error WrongTask(uint32 task, uint32 next);
    error WrongTerms(bytes32 terms, bytes32 expected);

    /// @notice Opens a task, and freezes its terms.
    /// @dev Requirements: by an issuer; the next task's number; a round or more; 1 to 256 areas, none empty;
    /// parents that `ModelIndex` knows.
    function open(Terms calldata terms, Signature calldata by) external {
        bytes32 statement = registry.append(Kind.Open, abi.encode(terms), by);
        registry.requireRole(by.author, ISSUER);
        require(terms.task == taskCount() + 1, WrongTask(terms.task, taskCount() + 1));
        require(terms.rounds >= 1 && terms.rounds < type(uint32).max - 1, Malformed());
        areaFusion.openTask(terms, statement);
        modelIndex.requireParents(terms.parents);
        ++opened;
        Task storage task = tasks[terms.task];
        (task.phase, task.deadline) = (Phase.Joining, _after(terms.deadlines.join));
        (task.issuer, task.rounds, task.clustering) = (by.author, terms.rounds, terms.clustering);
        (task.hasTheta, task.theta, task.deadlines) = (terms.hasTheta, terms.theta, terms.deadlines);
        (task.base, task.opening) = (terms.digest, statement);
        (task.next.task, task.next.owner, task.next.parents) = (terms.task, by.author, terms.parents);
        emit TaskOpened(terms.task, by.author, terms.digest, terms);
    }

    /// @notice Puts a new key on the record, for a running task's content to be sealed to.
    /// @dev Requirements: the current epoch; the count of earlier channels; by the channel's owner. That is the
    /// area's server for updates, the global server for area models, and the issuer for global models. Any one
    /// participant opens the rotation's, once, in the clustering round. Only updates have an area.
    function openChannel(Channel calldata channel, Signature calldata by) external {
        registry.append(Kind.Channel, abi.encode(channel), by);
        Task storage task = _running(channel.task);
        Checks.requireCid(channel.cid);
        require(channel.purpose <= uint8(type(Purpose).max), Malformed());
        registry.requireEpoch(channel.epoch);
        Purpose purpose = Purpose(channel.purpose);
        require(purpose == Purpose.Updates || channel.area == 0, WrongArea(channel.area));
        if (purpose == Purpose.GlobalModels) {
            Checks.requireAuthor(by.author, task.issuer);
        } else if (purpose == Purpose.Rotation) {
            require(task.clusteringRound, WrongPhase());
            areaFusion.requireJoined(channel.task, PARTICIPANT, 0, by.author);
            require(channel.earlier == 0, AlreadySubmitted(by.author)); // One secret rotates all group means.
        } else {
            uint8 role = purpose == Purpose.Updates ? AREA_SERVER : GLOBAL_SERVER;
            areaFusion.requireJoined(channel.task, role, channel.area, by.author);
        }
        require(channel.earlier == task.channels[channel.purpose][channel.area]++, AlreadySubmitted(by.author));
        emit ChannelOpened(channel.task, by.author, channel.purpose, channel.area, channel.cid);
    }

    /// @notice Submits the first model. Round 1 opens once everyone has joined as well.
    /// @dev Requirements: by the issuer, once, before the deadline for joining; the digest that the terms name.
    function submitFirstModel(Input calldata model, Signature calldata by) external {
        bytes32 statement = registry.append(Kind.FirstModel, Checks.packed(model), by);
        Task storage task = _current(model.task, model.round, model.base);
        require(task.phase == Phase.Joining, WrongPhase());
        Checks.requireAuthor(by.author, task.issuer);
        require(!task.hasFirstModel, AlreadySubmitted(by.author));
        require(model.digest == task.base, WrongModel(model.digest, task.base));
        Checks.requireBy(task.deadline);
        task.hasFirstModel = true;
        _propose(task, statement, by.author, model.cid, model.digest);
        _adopt(task);
        emit FirstModelSubmitted(model.task, by.author, model.digest, model.cid);
        if (task.everyoneJoined) _nextRound(model.task);
    }

    /// @notice Submits the global model, or with no CID says that the round is void.
    /// @dev Requirements: the current round and base; by the global server; every area has its model in, or has
    /// missed its deadline; in time; a verdict for each area model.
    function submitGlobalModel(Fusion calldata fusion, Signature calldata by) external {
        _submitResult(Kind.GlobalModel, fusion, by);
    }

    /// @notice As `submitGlobalModel`, with the medoids and a verdict for each participant's group means.
    function submitClustering(Fusion calldata fusion, Signature calldata by) external {
        _submitResult(Kind.Clustering, fusion, by);
    }

    /// @notice Makes the round's result the next base. A score of at least theta ends the training.
    /// @dev Requirements: the current round and base; by the issuer, in time; the result's digest.
    function signOff(Review calldata review, Signature calldata by) external {
        Task storage task = _review(Kind.SignOff, review, by);
        if (!task.clusteringRound) {
            task.base = review.digest;
            task.reached = task.hasTheta && review.scored && review.score >= task.theta;
        }
        task.hasResult = true;
        _adopt(task);
        emit SignedOff(review.task, review.round, review.digest, by.author, review.scored, review.score);
        _nextRound(review.task);
    }

    /// @notice Voids the round. The audit says which side was wrong.
    /// @dev Requirements: those of `signOff`.
    function dispute(Review calldata review, Signature calldata by) external {
        _review(Kind.Dispute, review, by);
        emit Disputed(review.task, review.round, review.digest, by.author);
        _nextRound(review.task);
    }

    /// @notice Closes a round, or the joining, whose last deadline has passed. Any member may.
    /// @dev Requirements: the current round and base.
    function timeOut(Timeout calldata timeout, Signature calldata by) external {
        registry.append(Kind.Timeout, abi.encode(timeout), by);
        Task storage task = _current(timeout.task, timeout.round, timeout.base);
        uint256 deadline = task.phase == Phase.Fusing ? _resultDeadline(timeout.task) : task.deadline;
        require(block.timestamp > deadline, TooEarly(block.timestamp, deadline));
        emit TimedOut(timeout.task, timeout.round, by.author);
        if (task.hasFirstModel) _nextRound(timeout.task);
        else _finish(timeout.task, Phase.NoModel);
    }

    /// @notice Ends a running task for good.
    /// @dev Requirements: the hash of its opening; by its issuer, or as the operator.
    function cancel(uint32 task, bytes32 terms, Signature calldata by) external {
        bytes32 statement = registry.append(Kind.Cancel, abi.encode(task, terms), by);
        Task storage cancelled = _running(task);
        require(terms == cancelled.opening, WrongTerms(terms, cancelled.opening));
        if (!registry.isAsOperator(statement, by.author)) Checks.requireAuthor(by.author, cancelled.issuer);
        _finish(task, Phase.Cancelled);
    }

    /// @inheritdoc ITasks
    function everyoneJoined(uint32 task) external {
        require(msg.sender == address(areaFusion), OnlyDeployment(msg.sender));
        tasks[task].everyoneJoined = true;
        // A phase is exact.
        // slither-disable-next-line incorrect-equality
        if (tasks[task].phase == Phase.Joining && tasks[task].hasFirstModel) _nextRound(task);
    }

    /// @inheritdoc ITasks
    function running(uint32 task) external view returns (uint32 issuer, uint32 round) {
        return (_running(task).issuer, tasks[task].round);
    }

    /// @inheritdoc ITasks
    function requireRound(uint32 task, uint32 round, bytes32 base) external view returns (bool isFusing) {
        return _current(task, round, base).phase == Phase.Fusing;
    }

    /// @notice Where a task stands. `base` is the digest of its last model that was signed off, or its first.
    function status(uint32 task) external view returns (Phase phase, uint32 round, bytes32 base, uint32 issuer) {
        return (tasks[task].phase, tasks[task].round, tasks[task].base, tasks[task].issuer);
    }

    /// @notice The number of the last task, counting the predecessor's.
    function taskCount() public view returns (uint32) {
        return registry.earlierTasks() + opened;
    }

    function _submitResult(Kind kind, Fusion calldata fusion, Signature calldata by) private {
        bytes32 statement = registry.append(kind, abi.encode(fusion), by);
        Task storage task = _current(fusion.task, fusion.round, fusion.base);
        require(task.phase == Phase.Fusing && task.clusteringRound == (kind == Kind.Clustering), WrongPhase());
        areaFusion.requireJoined(fusion.task, GLOBAL_SERVER, 0, by.author);
        uint256 inputs = areaFusion.settledInputs(fusion.task);
        Checks.requireBy(_resultDeadline(fusion.task));
        Verdict[] memory verdicts = Checks.checkedVerdicts(fusion, inputs);
        emit ResultSubmitted(fusion.task, fusion.round, fusion.digest, by.author, fusion.cid, verdicts);
        if (!Checks.hasContent(fusion)) return _nextRound(fusion.task);
        _propose(task, statement, by.author, fusion.cid, fusion.digest);
        (task.phase, task.deadline) = (Phase.SigningOff, _after(task.deadlines.signOff));
        areaFusion.closeRound(fusion.task);
    }

    function _review(Kind kind, Review calldata review, Signature calldata by) private returns (Task storage task) {
        registry.append(kind, abi.encode(review), by);
        task = _current(review.task, review.round, review.base);
        require(task.phase == Phase.SigningOff, WrongPhase());
        Checks.requireAuthor(by.author, task.issuer);
        require(review.digest == task.next.digest, WrongModel(review.digest, task.next.digest));
        Checks.requireBy(task.deadline);
    }

    function _propose(Task storage task, bytes32 statement, uint32 author, string calldata cid, bytes32 digest)
        private
    {
        Model storage next = task.next;
        (next.id, next.digest, next.cid) = (statement, digest, cid);
        (next.round, next.author, next.signer) = (task.round, author, registry.signerOf(author));
    }

    /// @dev Only now can others find it, or name it as a parent. It is the parent of the task's next model.
    function _adopt(Task storage task) private {
        modelIndex.add(task.next);
        task.next.parents = [task.next.id];
    }

    /// @dev The one place where a task goes on, or stops by itself.
    function _nextRound(uint32 id) private {
        Task storage task = tasks[id];
        if (task.reached || task.round >= task.rounds) {
            if (!task.hasResult) return _finish(id, Phase.NoModel);
            if (!task.clustering || task.clusteringRound) {
                return _finish(id, task.reached ? Phase.Reached : Phase.Exhausted);
            }
            (task.clusteringRound, task.hasResult) = (true, false); // Its result is now the medoids.
        }
        task.phase = Phase.Fusing;
        areaFusion.openRound(id, ++task.round, task.base, _after(task.deadlines.update), task.clusteringRound);
    }

    function _finish(uint32 id, Phase phase) private {
        tasks[id].phase = phase;
        emit TaskFinished(id, phase);
        areaFusion.closeRound(id);
    }

    function _resultDeadline(uint32 id) private view returns (uint256) {
        return areaFusion.settlesAt(id) + tasks[id].deadlines.globalModel;
    }

    function _current(uint32 id, uint32 round, bytes32 base) private view returns (Task storage task) {
        task = _running(id);
        require(round == task.round, WrongRound(round, task.round));
        require(base == task.base, WrongBase(base, task.base));
    }

    function _running(uint32 id) private view returns (Task storage task) {
        task = tasks[id];
        if (task.phase == Phase.Unknown && (id == 0 || id > taskCount())) revert WrongTask(id, taskCount() + 1);
        require(task.phase != Phase.Unknown && task.phase <= Phase.SigningOff, TaskEnded(id));
    }

    function _after(uint32 wait) private view returns (uint40) {
        return uint40(block.timestamp) + wait;
    }
}
// slither-disable-end reentrancy-no-eth,unused-return
