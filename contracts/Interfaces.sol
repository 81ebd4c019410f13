// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Kind} from "./Statements.sol";

uint8 constant PARTICIPANT = 1;
uint8 constant AREA_SERVER = 2;
uint8 constant GLOBAL_SERVER = 4;
uint8 constant ISSUER = 8;

// Refusals that several contracts make. The offline verifier uses the same names.
error OnlyDeployment(address caller);
error WrongAuthor(uint32 author, uint32 expected);
error LacksRole(uint32 author, uint8 role);
error StaleKeys(uint256 epoch, uint256 current);
error NotJoined(uint32 author, uint32 task);
error AlreadyJoined(uint32 author, uint32 task);
error WrongArea(uint16 area);
error WrongPhase();
error Late(uint256 time, uint256 deadline);
error AlreadySubmitted(uint32 author);

/// @notice Members, and the deployment's one running hash.
/// @dev The operator admits and revokes. It cannot sign for a member, or remove a record.
interface IKeyRegistry {
    /// @notice Checks the statement's form, kind, author and signature, then records it.
    /// @dev Callers check their own rules afterwards; a refusal undoes the record.
    function append(bytes calldata signed, Kind kind) external;
    function requireRole(uint32 member, uint8 role) external view;
    function isRevoked(uint32 member) external view returns (bool);
    function operator() external view returns (uint32);
    /// @notice Counts revocations, rotations and handovers. Shared keys are made for one epoch.
    function epoch() external view returns (uint32);
}

/// @notice SC_a: the participants' seats, and each area's list of inputs for the round.
interface IAreaFusion {
    function openArea(uint32 task, uint16 area, uint32 size) external;
    function seat(uint32 task, uint32 member, uint16 area) external;
    function isSeated(uint32 task, uint32 member) external view returns (bool);
    function lastRound(uint32 task, uint32 member) external view returns (uint32);
    /// @return count The inputs listed in this round.
    /// @return filledAt When the last participant came in, or 0 while one is missing.
    function list(uint32 task, uint16 area, uint32 round) external view returns (uint32 count, uint256 filledAt);
}

/// @notice SC_g: a task's terms, rounds and end.
/// @dev The issuer opens, signs off and cancels. Nobody can change terms, or extend a task.
interface IGlobalFusion {
    /// @notice Refuses unless this round is open for inputs and builds on this base.
    function openRound(uint32 task, uint32 round, bytes32 base)
        external
        view
        returns (uint256 updateDeadline, bool clustering);
}
