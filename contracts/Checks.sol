// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Fusion, Input, Verdict} from "./Statements.sol";

// Refusals that several contracts make. The offline verifier uses the same names.
error AlreadyJoined(uint32 author, uint32 task);
error AlreadySubmitted(uint32 author);
error Late(uint256 time, uint256 deadline);
error Malformed();
error NotJoined(uint32 author, uint32 task);
error OnlyDeployment(address caller);
error StaleRevision(uint32 revision, uint32 current);
error TooEarly(uint256 time, uint256 deadline);
error VerdictCount(uint256 verdicts, uint256 inputs);
error WrongArea(uint16 area);
error WrongAuthor(uint32 author, uint32 expected);
error WrongPhase();

/// @title Checks of a statement's own fields, which need no state.
library Checks {
    uint256 private constant CID_LENGTH = 59; // A CIDv1 by SHA-256, in base 32.
    uint256 private constant VERDICT_BYTES = 18;
    uint256 private constant MAX_VOTERS = 32;
    bytes32 private constant HIGH_BITS = 0x8080808080808080808080808080808080808080808080808080808080808080;

    /// @dev Views return only ASCII, so that no member's text can stop a client from decoding them.
    function requireAscii(string calldata text, uint256 least, uint256 most) internal pure {
        bytes calldata data = bytes(text);
        require(data.length >= least && data.length <= most, Malformed());
        for (uint256 start = 0; start < data.length; start += 32) {
            require(bytes32(data[start:]) & HIGH_BITS == 0, Malformed());
        }
    }

    function requireCid(string calldata cid) internal pure {
        bytes32 bits;
        assembly ("memory-safe") {
            bits := or(calldataload(cid.offset), calldataload(add(cid.offset, sub(CID_LENGTH, 32))))
        }
        require(bytes(cid).length == CID_LENGTH && bits & HIGH_BITS == 0, Malformed());
    }

    function requireAuthor(uint32 author, uint32 expected) internal pure {
        require(author == expected, WrongAuthor(author, expected));
    }

    function requireBy(uint256 deadline) internal view {
        require(block.timestamp <= deadline, Late(block.timestamp, deadline));
    }

    /// @dev Stewards and approvers are listed by rising id, so that none counts twice.
    function requireVoters(uint32[] calldata voters, uint8 quorum) internal pure {
        require(voters.length <= MAX_VOTERS && quorum <= voters.length, Malformed());
        require(quorum > 0 || voters.length == 0, Malformed());
        for (uint256 i = 1; i < voters.length; ++i) {
            require(voters[i - 1] < voters[i], Malformed());
        }
    }

    function hasContent(Fusion calldata fusion) internal pure returns (bool) {
        return bytes(fusion.cid).length != 0;
    }

    /// @notice The fusion's verdicts, which must be one for each of its inputs.
    function checkedVerdicts(Fusion calldata fusion, uint256 inputs) internal pure returns (Verdict[] memory all) {
        if (hasContent(fusion)) requireCid(fusion.cid);
        bytes calldata rows = fusion.verdicts;
        require(rows.length % VERDICT_BYTES == 0, Malformed());
        require(rows.length == inputs * VERDICT_BYTES, VerdictCount(rows.length / VERDICT_BYTES, inputs));
        all = new Verdict[](inputs);
        for (uint256 i = 0; i < inputs; ++i) {
            bytes32 row = bytes32(rows[i * VERDICT_BYTES:]);
            all[i] =
                Verdict(uint32(bytes4(row)), uint8(row[4]), row[5] != 0, uint32(bytes4(row << 48)), bytes8(row << 80));
        }
    }

    /// @notice An input's body. Inputs come in thousands, and padding would add a tenth to their gas.
    function packed(Input calldata input) internal pure returns (bytes memory) {
        string calldata cid = input.cid;
        requireCid(cid);
        return abi.encodePacked(
            input.task,
            input.round,
            input.area,
            input.base,
            cid,
            input.digest,
            input.size,
            input.channel,
            input.samples,
            input.extra
        );
    }
}
