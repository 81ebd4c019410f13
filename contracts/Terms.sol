// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Malformed, Statements} from "./Statements.sol";

/// @notice The part of a task's terms that the contracts enforce.
struct Terms {
    int128 theta; // in billionths
    uint32 rounds;
    bool clustering;
    bool hasTheta;
    uint32[5] allowed; // seconds, by Step
    uint32[] starts; // where each area's participants begin in the roster, then the roster's end
    uint32[] roster; // the global server, each area's server, then the participants, area by area
}

enum Step {
    Join,
    Update,
    AreaModel,
    GlobalModel,
    SignOff
}

library TermsReader {
    using Statements for bytes;

    uint256 private constant SIZES_AT = 43;
    uint256 private constant MAX_AREAS = 256;

    /// @dev theta (16), rounds (4), flags (1), five deadlines (4 each), area count (2), each area's
    /// size (4), the roster (4 each). JSON follows, for the roles and the auditors.
    function read(Terms storage terms, bytes calldata data) internal {
        require(data.length >= SIZES_AT, Malformed());
        uint256 areas = data.uintAt(41, 2);
        uint256 rosterAt = SIZES_AT + 4 * areas;
        require(areas >= 1 && areas <= MAX_AREAS && data.length >= rosterAt, Malformed());
        terms.theta = int128(uint128(data.uintAt(0, 16)));
        terms.rounds = uint32(data.uintAt(16, 4));
        require(terms.rounds >= 1 && terms.rounds < type(uint32).max, Malformed());
        terms.clustering = data.uintAt(20, 1) & 1 != 0;
        terms.hasTheta = data.uintAt(20, 1) & 2 != 0;
        for (uint256 step = 0; step < 5; ++step) {
            terms.allowed[step] = uint32(data.uintAt(21 + 4 * step, 4));
        }
        uint256 length = 1 + areas;
        terms.starts.push(uint32(length));
        for (uint256 area = 0; area < areas; ++area) {
            uint256 size = data.uintAt(SIZES_AT + 4 * area, 4);
            length += size;
            require(size >= 1 && data.length >= rosterAt + 4 * length, Malformed());
            terms.starts.push(uint32(length));
        }
        uint32[] memory roster = new uint32[](length);
        for (uint256 position = 0; position < length; ++position) {
            roster[position] = uint32(data.uintAt(rosterAt + 4 * position, 4));
        }
        terms.roster = roster;
    }

    function areaCount(Terms storage terms) internal view returns (uint256) {
        return terms.starts.length - 1;
    }

    function secondsFor(Terms storage terms, Step step) internal view returns (uint64) {
        return terms.allowed[uint256(step)];
    }
}
