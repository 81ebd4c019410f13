// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {MessageHashUtils} from "@openzeppelin/contracts/utils/cryptography/MessageHashUtils.sol";
import {Malformed, OnlyDeployment} from "./Checks.sol";
import {Kind, Signature} from "./Statements.sol";

/// @title A deployment's contracts, and the running hash that all its records are folded into.
abstract contract Ledger {
    uint256 private constant MAX_BODY_BYTES = 119_930; // Nodes relay transactions of up to 128 KiB.
    uint256 private constant FIXED_BYTES = 78; // Of a record, before its body.
    uint8 private constant CONTRACTS = 4;
    bytes32 private constant STATEMENT_TYPE = keccak256("Statement(uint8 kind,uint32 author,bytes body)");

    /// @notice The EIP-712 domain separator, which names the deployment.
    bytes32 public immutable deployment;
    bytes32 public immutable salt;
    /// @notice The block before which the deployment has no event.
    uint256 public immutable deployedAt = block.number;
    address public immutable modelIndex = _child(1);
    address public immutable areaFusion = _child(2);
    address public immutable globalFusion = _child(3);
    address public immutable modelReleases = _child(4);
    address internal immutable founder = msg.sender;

    bytes32 public head;
    uint8 public installed;

    /// @notice Every record, as the offline verifier reads it. The other events are for people.
    /// @param record The block time (8 bytes), kind (1), author (4), r, s, v (1), and the body.
    event Recorded(bytes32 head, bytes record);

    error BadSignature(address expected);
    error HighS(bytes32 s);
    error NotInstalled();

    /// @param salt_ Random, because development chains share chain ids and addresses.
    constructor(bytes32 salt_) {
        salt = salt_;
        deployment = keccak256(
            abi.encode(
                keccak256(
                    "EIP712Domain(string name,string version,uint256 chainId,"
                    "address verifyingContract,bytes32 salt)"
                ),
                keccak256("fedtrail"),
                keccak256("2"),
                block.chainid,
                address(this),
                salt_
            )
        );
        head = deployment;
    }

    /// @notice Creates the next of the four other contracts, so that no transaction is large.
    /// @dev Requirements: the deployer calls it, four times, before any record. Nothing can be replaced.
    function install(bytes memory code) external {
        require(msg.sender == founder && installed < CONTRACTS, OnlyDeployment(msg.sender));
        address created;
        assembly ("memory-safe") {
            created := create(0, add(code, 32), mload(code))
        }
        require(created == _child(++installed), NotInstalled());
    }

    function _requireInstalled() internal view {
        require(installed == CONTRACTS, NotInstalled());
    }

    /// @dev The next head is the hash of the last one and the record's hash.
    /// @return statement The statement's hash, by which later statements name it.
    function _fold(Kind kind, bytes memory body, Signature calldata by, address signer)
        internal
        returns (bytes32 statement)
    {
        require(body.length <= MAX_BODY_BYTES, Malformed());
        (uint32 author, bytes32 r, bytes32 s, uint8 v) = (by.author, by.r, by.s, by.v);
        statement = keccak256(abi.encode(STATEMENT_TYPE, kind, author, keccak256(body)));
        _requireSignature(statement, v, r, s, signer);
        // `emit` would copy the record again, so it is built behind room for the event's three words.
        bytes memory data = abi.encodePacked(
            head, uint256(0x40), FIXED_BYTES + body.length, uint64(block.timestamp), kind, author, r, s, v, body
        );
        bytes32 topic = Recorded.selector;
        assembly ("memory-safe") {
            let start := add(data, 0x20)
            mstore(0, mload(start))
            mstore(0x20, keccak256(add(start, 0x60), sub(mload(data), 0x60)))
            mstore(start, keccak256(0, 0x40))
            sstore(head.slot, mload(start))
            log1(start, and(add(mload(data), 0x1f), not(0x1f)), topic)
        }
    }

    function _requireSignature(bytes32 structHash, uint8 v, bytes32 r, bytes32 s, address signer) internal view {
        (address recovered, ECDSA.RecoverError fault, bytes32 highS) =
            ECDSA.tryRecover(MessageHashUtils.toTypedDataHash(deployment, structHash), v, r, s);
        require(fault != ECDSA.RecoverError.InvalidSignatureS, HighS(highS));
        require(fault == ECDSA.RecoverError.NoError && recovered == signer, BadSignature(signer));
    }

    /// @dev The address of the contract that this one creates with this nonce.
    function _child(uint8 nonce) private view returns (address) {
        return address(uint160(uint256(keccak256(abi.encodePacked(hex"d694", address(this), nonce)))));
    }
}
