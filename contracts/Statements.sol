// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

enum Kind {
    Admit,
    Revoke,
    Rotate,
    Handover,
    Open,
    Join,
    Channel,
    FirstModel,
    Update,
    AreaModel,
    GlobalModel,
    SignOff,
    Dispute,
    Timeout,
    Cancel,
    GroupMeans,
    Clustering,
    Share,
    Publish,
    Recall,
    Announce
}

error Malformed();

/// @title Reads a signed statement in place.
/// @notice The same bytes are the call's argument, the event's payload and the bundle's record:
/// deployment tag (4), r (32), s (32), v (1), kind (1), author (4), task (4), round (4), area (2),
/// context (32), digest (32), CID length (1), CID (0 or 36), details. Numbers are big-endian.
library Statements {
    uint256 private constant CID_AT = 149;
    uint256 private constant MAX_BYTES = 120_000;
    bytes32 private constant TYPE_HASH = keccak256(
        "Statement(uint8 kind,uint32 author,uint32 task,uint32 round,uint16 area,"
        "bytes32 context,bytes cid,bytes32 digest,bytes details)"
    );

    /// @dev Must pass before any other function here is trusted: they read without bounds checks.
    function requireWellFormed(bytes calldata s) internal pure {
        require(s.length >= CID_AT && s.length <= MAX_BYTES, Malformed());
        uint256 length = uintAt(s, CID_AT - 1, 1);
        if (length == 0) return;
        // CIDv1 of a raw block or a dag-pb node, by SHA-256.
        uint256 prefix = uintAt(s, CID_AT, 4);
        require(length == 36 && s.length >= CID_AT + 36, Malformed());
        require(prefix == 0x01551220 || prefix == 0x01701220, Malformed());
    }

    function kind(bytes calldata s) internal pure returns (uint8) {
        return uint8(uintAt(s, 69, 1));
    }

    function author(bytes calldata s) internal pure returns (uint32) {
        return uint32(uintAt(s, 70, 4));
    }

    function task(bytes calldata s) internal pure returns (uint32) {
        return uint32(uintAt(s, 74, 4));
    }

    function round(bytes calldata s) internal pure returns (uint32) {
        return uint32(uintAt(s, 78, 4));
    }

    function area(bytes calldata s) internal pure returns (uint16) {
        return uint16(uintAt(s, 82, 2));
    }

    function context(bytes calldata s) internal pure returns (bytes32) {
        return wordAt(s, 84);
    }

    function digest(bytes calldata s) internal pure returns (bytes32) {
        return wordAt(s, 116);
    }

    function hasContent(bytes calldata s) internal pure returns (bool) {
        return uintAt(s, CID_AT - 1, 1) != 0;
    }

    function details(bytes calldata s) internal pure returns (bytes calldata) {
        return s[hasContent(s) ? CID_AT + 36 : CID_AT:];
    }

    /// @notice The EIP-712 struct hash.
    function hash(bytes calldata s) internal pure returns (bytes32) {
        return keccak256(
            abi.encode(
                TYPE_HASH,
                kind(s),
                author(s),
                task(s),
                round(s),
                area(s),
                context(s),
                keccak256(s[CID_AT:hasContent(s) ? CID_AT + 36 : CID_AT]),
                digest(s),
                keccak256(details(s))
            )
        );
    }

    function uintAt(bytes calldata data, uint256 offset, uint256 size) internal pure returns (uint256) {
        unchecked {
            return uint256(wordAt(data, offset)) >> (256 - 8 * size);
        }
    }

    function wordAt(bytes calldata data, uint256 offset) internal pure returns (bytes32 word) {
        assembly ("memory-safe") {
            word := calldataload(add(data.offset, offset))
        }
    }
}
