// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {MessageHashUtils} from "@openzeppelin/contracts/utils/cryptography/MessageHashUtils.sol";
import {Kind, Statements} from "./Statements.sol";

/// @title The running hash that every record of a deployment is folded into.
abstract contract Ledger {
    using Statements for bytes;

    /// @notice The EIP-712 domain separator, which names the deployment.
    bytes32 public immutable deployment;
    bytes32 public head;

    /// @param record The block time (8 bytes), then the signed statement.
    event Recorded(bytes32 head, bytes record);

    error WrongDeployment(bytes4 signedFor, bytes4 expected);
    error WrongKind(uint8 kind, uint8 expected);
    error HighS(bytes32 s);
    error BadSignature(address expected);

    /// @param nonce Random, because development chains share chain ids and addresses.
    constructor(bytes32 nonce) {
        deployment = keccak256(
            abi.encode(
                keccak256(
                    "EIP712Domain(string name,string version,uint256 chainId,"
                    "address verifyingContract,bytes32 salt)"
                ),
                keccak256("fedtrail"),
                keccak256("1"),
                block.chainid,
                address(this),
                nonce
            )
        );
        head = deployment;
    }

    function _requireForm(bytes calldata signed, Kind kind) internal view {
        signed.requireWellFormed();
        bytes4 tag = bytes4(signed.wordAt(0));
        require(tag == bytes4(deployment), WrongDeployment(tag, bytes4(deployment)));
        require(signed.kind() == uint8(kind), WrongKind(signed.kind(), uint8(kind)));
    }

    /// @dev The signature is the 65 bytes of `data` from `offset`.
    function _requireSignature(bytes32 structHash, bytes calldata data, uint256 offset, address signer)
        internal
        view
    {
        (address recovered, ECDSA.RecoverError fault, bytes32 s) = ECDSA.tryRecover(
            MessageHashUtils.toTypedDataHash(deployment, structHash),
            uint8(data.uintAt(offset + 64, 1)),
            data.wordAt(offset),
            data.wordAt(offset + 32)
        );
        require(fault != ECDSA.RecoverError.InvalidSignatureS, HighS(s));
        require(fault == ECDSA.RecoverError.NoError && recovered == signer, BadSignature(signer));
    }

    function _fold(bytes calldata signed, address signer) internal {
        _requireSignature(signed.hash(), signed, 4, signer);
        bytes memory record = abi.encodePacked(uint64(block.timestamp), signed);
        bytes32 next = keccak256(abi.encode(head, keccak256(record)));
        head = next;
        emit Recorded(next, record);
    }
}
