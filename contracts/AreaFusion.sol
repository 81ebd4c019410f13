// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import "./Checks.sol";
import {Rosters} from "./Rosters.sol";
import "./Statements.sol";

// State is written after calls to the deployment's own contracts, which call no other.
// `append` gives a statement's hash, which most calls do not need. It reverts on any fault.
// slither-disable-start reentrancy-no-eth,unused-return

/// @title SC_a: takes one input a round from each participant, and each area's model.
/// @notice An update rewrites two slots here, so its cost does not depend on members or rounds.
/// @dev Every call also requires a valid signature by an author that is a member and not revoked.
contract AreaFusion is Rosters {
    enum Takes {
        Nothing,
        Updates,
        GroupMeans
    }

    /// @dev SC_g's current round, copied here so that an update needs no call to it.
    struct Round {
        uint32 number;
        bool clustering;
        bool together;
        uint32 grace;
        uint32 areaModelSeconds;
        mapping(uint16 area => List) lists;
        mapping(uint16 area => mapping(uint16 number => Cohort)) cohorts;
    }

    /// @dev An area's inputs in the current round. An update needs only the first slot.
    struct List {
        bytes16 base; // The start of the base's digest, which is all of it that an input is held to.
        uint32 round;
        uint40 closesAt;
        uint16 size;
        uint16 count;
        Takes takes;
        bool hasEnough;
        bool fused;
        uint40 fusedAt;
        uint16 countInCohorts; // Of the inputs whose whole cohort is in.
    }

    struct Cohort {
        uint32 round;
        uint16 count;
    }

    mapping(uint32 task => Round) private rounds;

    event UpdateSubmitted(
        uint32 indexed task, uint32 indexed round, uint32 indexed author, uint16 area, string cid, bytes32 digest
    );
    event GroupMeansSubmitted(
        uint32 indexed task, uint32 indexed round, uint32 indexed author, uint16 area, string cid, bytes32 digest
    );
    event AreaModelSubmitted(
        uint32 indexed task,
        uint32 indexed round,
        uint32 indexed author,
        uint16 area,
        string cid,
        bytes32 digest,
        Verdict[] verdicts
    );

    /// @notice Submits the author's update.
    /// @dev Requirements: the task's current round and base; the author has a seat in this area and this
    /// round; once a round; the area's list has not closed.
    function submitUpdate(Input calldata input, Signature calldata by) external {
        (uint32 task, uint32 round, uint32 author, uint16 area) = _submit(Kind.Update, input, by);
        emit UpdateSubmitted(task, round, author, area, input.cid, input.digest);
    }

    /// @notice As `submitUpdate`, in a clustering task's last round.
    function submitGroupMeans(Input calldata input, Signature calldata by) external {
        (uint32 task, uint32 round, uint32 author, uint16 area) = _submit(Kind.GroupMeans, input, by);
        emit GroupMeansSubmitted(task, round, author, area, input.cid, input.digest);
    }

    /// @notice Submits an area's model, or with no CID says that the area had no quorum.
    /// @dev Requirements: the task's current round and base; by the area's server, once a round; its list has
    /// closed, or all lists if the terms say `together`, with their count; in time; a verdict for each update.
    function submitAreaModel(Fusion calldata fusion, Signature calldata by) external {
        registry.append(Kind.AreaModel, abi.encode(fusion), by);
        (uint32 task, uint16 area) = (fusion.task, fusion.area);
        Round storage round = rounds[task];
        bool isFusing = globalFusion.requireRound(task, fusion.round, fusion.base);
        require(isFusing && !round.clustering, WrongPhase());
        requireJoined(task, AREA_SERVER, area, by.author);
        List storage list = round.lists[area];
        require(!list.fused, AlreadySubmitted(by.author));
        (uint16 first, uint16 end) = round.together ? (0, rosters[task].areaCount) : (area, area + 1);
        uint256 listed = 0;
        for (uint16 other = first; other < end; ++other) {
            _requireClosed(task, other);
            listed += round.lists[other].count;
        }
        Checks.requireBy(_settlesAt(round, list, _lastClosing(task)));
        Verdict[] memory verdicts = Checks.checkedVerdicts(fusion, list.count);
        // Else an update that the server has not seen yet could make its weights wrong.
        require(!round.together || fusion.listed == listed, VerdictCount(fusion.listed, listed));
        (list.takes, list.fused, list.fusedAt) = (Takes.Nothing, true, uint40(block.timestamp));
        emit AreaModelSubmitted(task, fusion.round, by.author, area, fusion.cid, fusion.digest, verdicts);
    }

    /// @notice For SC_g: takes a new task's roster.
    function openTask(Terms calldata terms, bytes32 statement) external onlyGlobalFusion {
        _openRoster(terms, statement);
        Round storage round = rounds[terms.task];
        (round.grace, round.together) = (terms.grace, terms.together);
        round.areaModelSeconds = terms.deadlines.areaModel;
    }

    /// @notice For SC_g: opens the lists of a round.
    function openRound(uint32 task, uint32 number, bytes32 base, uint40 deadline, bool clustering)
        external
        onlyGlobalFusion
    {
        Round storage round = rounds[task];
        (round.number, round.clustering) = (number, clustering);
        Takes takes = clustering ? Takes.GroupMeans : Takes.Updates;
        for (uint16 area = 0; area < rosters[task].areaCount; ++area) {
            AreaRoster storage roster = rosters[task].areas[area];
            round.lists[area] =
                List(bytes16(base), number, deadline, roster.size, 0, takes, roster.enough > 0, false, 0, 0);
        }
    }

    /// @notice For SC_g: takes no more inputs in this round.
    function closeRound(uint32 task) external onlyGlobalFusion {
        for (uint16 area = 0; area < rosters[task].areaCount; ++area) {
            rounds[task].lists[area].takes = Takes.Nothing;
        }
    }

    /// @notice When the global server has, or stops waiting for, all that the areas owe it.
    function settlesAt(uint32 task) external view returns (uint256 time) {
        Round storage round = rounds[task];
        uint256 lastClosing = _lastClosing(task);
        for (uint16 area = 0; area < rosters[task].areaCount; ++area) {
            time = Math.max(time, _settlesAt(round, round.lists[area], lastClosing));
        }
    }

    /// @notice The number of the global server's inputs. Refuses while another could still come.
    function settledInputs(uint32 task) external view returns (uint256 inputs) {
        Round storage round = rounds[task];
        uint256 lastClosing = _lastClosing(task);
        for (uint16 area = 0; area < rosters[task].areaCount; ++area) {
            List storage list = round.lists[area];
            if (round.clustering) {
                _requireClosed(task, area);
                inputs += list.count;
            } else if (list.fused) {
                ++inputs;
            } else {
                uint256 due = _settlesAt(round, list, lastClosing);
                require(block.timestamp > due, TooEarly(block.timestamp, due));
            }
        }
    }

    function _submit(Kind kind, Input calldata input, Signature calldata by)
        private
        returns (uint32 task, uint32 number, uint32 author, uint16 area)
    {
        registry.append(kind, Checks.packed(input), by);
        (task, number, author, area) = (input.task, input.round, by.author, input.area);
        List storage list = rounds[task].lists[area];
        Takes takes = kind == Kind.Update ? Takes.Updates : Takes.GroupMeans;
        if (list.takes != takes || list.round != number || list.base != bytes16(input.base)) {
            bool isFusing = globalFusion.requireRound(task, number, input.base); // It names any other cause.
            require(!isFusing || area < rosters[task].areaCount, WrongArea(area));
            revert WrongPhase();
        }
        Seat storage seat = rosters[task].seats[author];
        require(seat.known && !_isAway(seat, number), NotJoined(author, task));
        require(seat.area == area, WrongArea(area));
        require(seat.lastRound != number, AlreadySubmitted(author));
        seat.lastRound = number;
        Checks.requireBy(list.closesAt);
        if (++list.count == list.size) list.closesAt = uint40(block.timestamp);
        else if (list.hasEnough) _countTowardsEnough(task, list, seat);
    }

    function _countTowardsEnough(uint32 task, List storage list, Seat storage seat) private {
        Round storage round = rounds[task];
        if (seat.cohortSize > 1) {
            Cohort storage cohort = round.cohorts[seat.area][seat.cohort];
            (cohort.round, cohort.count) = (round.number, cohort.round == round.number ? cohort.count + 1 : 1);
            if (cohort.count < seat.cohortSize) return;
        }
        list.countInCohorts += seat.cohortSize;
        if (list.countInCohorts >= Math.max(rosters[task].areas[seat.area].enough, list.size / 2 + 1)) {
            list.closesAt = uint40(Math.min(list.closesAt, block.timestamp + round.grace));
        }
    }

    /// @dev Refuses while a participant could still submit. Nobody waits for one that is revoked or away.
    function _requireClosed(uint32 task, uint16 area) private view {
        List storage list = rounds[task].lists[area];
        if (block.timestamp > list.closesAt || list.count == list.size) return;
        uint32 number = rounds[task].number;
        uint32[] storage participants = rosters[task].areas[area].participants;
        for (uint256 i = 0; i < participants.length; ++i) {
            Seat storage seat = rosters[task].seats[participants[i]];
            // Rounds are counted exactly.
            // slither-disable-next-line incorrect-equality
            require(
                seat.lastRound == number || _isAway(seat, number) || registry.isRevoked(participants[i]),
                TooEarly(block.timestamp, list.closesAt)
            );
        }
    }

    /// @dev When the last list closes, if area models wait for that; else 0.
    function _lastClosing(uint32 task) private view returns (uint256 time) {
        if (!rounds[task].together) return 0;
        for (uint16 area = 0; area < rosters[task].areaCount; ++area) {
            time = Math.max(time, rounds[task].lists[area].closesAt);
        }
    }

    function _settlesAt(Round storage round, List storage list, uint256 lastClosing) private view returns (uint256) {
        if (list.fused) return list.fusedAt;
        if (round.clustering) return list.closesAt;
        return Math.max(list.closesAt, lastClosing) + round.areaModelSeconds;
    }
}
// slither-disable-end reentrancy-no-eth,unused-return
