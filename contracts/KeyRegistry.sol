// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {GlobalFusion} from "./GlobalFusion.sol";
import {AlreadySubmitted, IKeyRegistry, LacksRole, OnlyDeployment, StaleKeys, WrongAuthor} from "./Interfaces.sol";
import {Ledger} from "./Ledger.sol";
import {ModelReleases} from "./ModelReleases.sol";
import {Kind, Malformed, Statements} from "./Statements.sol";

/// @title Certifies the keys that members make, and keeps the deployment's record.
/// @notice Deploying it deploys the other contracts too, so a deployment is never half made.
contract KeyRegistry is IKeyRegistry, Ledger {
    using Statements for bytes;

    struct Member {
        address signer;
        uint8 roles;
        bool revoked;
        uint32 announcements;
    }

    /// @dev A key is its address (20), its X25519 key (32), and its own signature of both (65).
    uint256 private constant KEY_BYTES = 117;
    bytes32 private constant KEY_TYPE_HASH = keccak256("Key(address signer,bytes32 encryptionKey)");

    address public immutable areaFusion;
    address public immutable globalFusion;
    address public immutable modelReleases;
    address private immutable founder;

    uint32 public operator = 1;
    uint32 public epoch;
    uint32 public memberCount;
    mapping(uint32 id => Member) public members;
    mapping(address signer => bool) private keyUsed;
    mapping(bytes32 nameHash => bool) private nameUsed;

    error NotMember(uint32 member);
    error Revoked(uint32 member);
    error KeyTaken(address signer);
    error NameTaken();
    error OperatorStays();

    constructor(bytes32 nonce) Ledger(nonce) {
        founder = msg.sender;
        GlobalFusion tasks = new GlobalFusion(this);
        globalFusion = address(tasks);
        areaFusion = address(tasks.areaFusion());
        modelReleases = address(new ModelReleases(this));
    }

    function append(bytes calldata signed, Kind kind) external {
        require(
            msg.sender == areaFusion || msg.sender == globalFusion || msg.sender == modelReleases,
            OnlyDeployment(msg.sender)
        );
        _append(signed, kind);
    }

    /// @notice Details: key, roles (1), name (1 to 64). The deployer first admits itself.
    function admit(bytes calldata signed) external {
        if (memberCount == 0) members[1].signer = founder;
        _append(signed, Kind.Admit);
        _requireOperator(signed);
        bytes calldata details = signed.details();
        require(details.length >= KEY_BYTES + 2 && details.length <= KEY_BYTES + 65, Malformed());
        address signer = _claimKey(details);
        require(memberCount > 0 || signer == founder, BadSignature(founder));
        bytes32 name = keccak256(details[KEY_BYTES + 1:]);
        require(!nameUsed[name], NameTaken());
        nameUsed[name] = true;
        members[++memberCount] = Member(signer, uint8(details[KEY_BYTES]), false, 0);
    }

    /// @notice Details: member (4).
    function revoke(bytes calldata signed) external {
        _append(signed, Kind.Revoke);
        uint32 member = _subject(signed);
        require(member != operator, OperatorStays());
        members[member].revoked = true;
        ++epoch;
    }

    /// @notice Details: the new key. The old key signs.
    function rotate(bytes calldata signed) external {
        _append(signed, Kind.Rotate);
        require(signed.details().length == KEY_BYTES, Malformed());
        members[signed.author()].signer = _claimKey(signed.details());
        ++epoch;
    }

    /// @notice Details: the next operator (4). Context: the epoch, so that it works only once.
    function handover(bytes calldata signed) external {
        _append(signed, Kind.Handover);
        operator = _subject(signed);
        require(uint256(signed.context()) == epoch, StaleKeys(uint256(signed.context()), epoch));
        ++epoch;
    }

    /// @notice Details: the addresses of the author's IPFS node, a line each. Context: how often it
    /// has announced before, so that an old address cannot be replayed.
    function announce(bytes calldata signed) external {
        _append(signed, Kind.Announce);
        uint256 before = members[signed.author()].announcements++;
        require(uint256(signed.context()) == before, AlreadySubmitted(signed.author()));
    }

    function requireRole(uint32 member, uint8 role) external view {
        require(members[member].roles & role != 0, LacksRole(member, role));
    }

    function isRevoked(uint32 member) external view returns (bool) {
        return members[member].revoked;
    }

    function _append(bytes calldata signed, Kind kind) private {
        _requireForm(signed, kind);
        _fold(signed, _active(signed.author()).signer);
    }

    function _active(uint32 id) private view returns (Member storage member) {
        member = members[id];
        require(member.signer != address(0), NotMember(id));
        require(!member.revoked, Revoked(id));
    }

    function _requireOperator(bytes calldata signed) private view {
        require(signed.author() == operator, WrongAuthor(signed.author(), operator));
    }

    /// @dev The active member that an operator's statement is about.
    function _subject(bytes calldata signed) private view returns (uint32 member) {
        _requireOperator(signed);
        require(signed.details().length == 4, Malformed());
        member = uint32(signed.details().uintAt(0, 4));
        _active(member);
    }

    /// @dev The key's own signature stops the operator from pairing it with another X25519 key.
    function _claimKey(bytes calldata key) private returns (address signer) {
        signer = address(uint160(key.uintAt(0, 20)));
        _requireSignature(keccak256(abi.encode(KEY_TYPE_HASH, signer, key.wordAt(20))), key, 52, signer);
        require(!keyUsed[signer], KeyTaken(signer));
        keyUsed[signer] = true;
    }
}
