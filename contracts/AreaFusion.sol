// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {
    AlreadyJoined,
    AlreadySubmitted,
    IAreaFusion,
    IGlobalFusion,
    IKeyRegistry,
    Late,
    NotJoined,
    OnlyDeployment,
    WrongArea,
    WrongPhase
} from "./Interfaces.sol";
import {Kind, Malformed, Statements} from "./Statements.sol";

/// @title SC_a: takes one input a round from each participant that has joined.
/// @notice A submission rewrites two slots, so its cost does not depend on members or rounds.
contract AreaFusion is IAreaFusion {
    using Statements for bytes;

    struct Seat {
        bool taken;
        uint16 area;
        uint32 lastRound;
    }

    struct List {
        uint32 size;
        uint32 round;
        uint32 count;
        uint64 lastAt;
    }

    IKeyRegistry private immutable registry;
    IGlobalFusion private immutable globalFusion;
    mapping(uint32 task => mapping(uint32 member => Seat)) private seats;
    mapping(uint32 task => mapping(uint16 area => List)) private lists;

    modifier onlyGlobalFusion() {
        require(msg.sender == address(globalFusion), OnlyDeployment(msg.sender));
        _;
    }

    constructor(IKeyRegistry registry_) {
        registry = registry_;
        globalFusion = IGlobalFusion(msg.sender);
    }

    /// @notice Details: size (8), channel (4), samples (4). Context: the base model's digest.
    function submitUpdate(bytes calldata signed) external {
        _submit(signed, Kind.Update);
    }

    /// @notice As an update, in a clustering task's last round.
    function submitGroupMeans(bytes calldata signed) external {
        _submit(signed, Kind.GroupMeans);
    }

    function openArea(uint32 task, uint16 area, uint32 size) external onlyGlobalFusion {
        lists[task][area].size = size;
    }

    function seat(uint32 task, uint32 member, uint16 area) external onlyGlobalFusion {
        require(!seats[task][member].taken, AlreadyJoined(member, task));
        seats[task][member] = Seat(true, area, 0);
    }

    function isSeated(uint32 task, uint32 member) external view returns (bool) {
        return seats[task][member].taken;
    }

    function lastRound(uint32 task, uint32 member) external view returns (uint32) {
        return seats[task][member].lastRound;
    }

    function list(uint32 task, uint16 area, uint32 round) external view returns (uint32 count, uint256 filledAt) {
        List storage inputs = lists[task][area];
        if (inputs.round != round) return (0, 0);
        return (inputs.count, inputs.count == inputs.size ? inputs.lastAt : 0);
    }

    function _submit(bytes calldata signed, Kind kind) private {
        registry.append(signed, kind);
        (uint32 task, uint32 round, uint32 author) = (signed.task(), signed.round(), signed.author());
        (uint256 deadline, bool clustering) = globalFusion.openRound(task, round, signed.context());
        require(clustering == (kind == Kind.GroupMeans), WrongPhase());
        Seat storage place = seats[task][author];
        require(place.taken, NotJoined(author, task));
        require(place.area == signed.area(), WrongArea(signed.area()));
        require(place.lastRound != round, AlreadySubmitted(author));
        require(block.timestamp <= deadline, Late(block.timestamp, deadline));
        require(signed.hasContent() && signed.details().length == 16, Malformed());
        place.lastRound = round;
        List storage inputs = lists[task][signed.area()];
        uint32 count = inputs.round == round ? inputs.count + 1 : 1;
        (inputs.round, inputs.count, inputs.lastAt) = (round, count, uint64(block.timestamp));
    }
}
