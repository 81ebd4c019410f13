// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import "./Checks.sol";
import {Ledger} from "./Ledger.sol";
import "./Statements.sol";

/// @title Certifies the keys that members make, and keeps the deployment's record.
/// @notice The operator admits and revokes. It cannot sign for a member, or remove a record. Once there
/// are stewards, "as the operator" means: signed by the operator or a steward, and endorsed by a quorum.
/// @dev Every call also requires a valid signature by an author that is a member and not revoked.
contract KeyRegistry is Ledger {
    struct Member {
        address signer;
        uint8 roles;
        bool revoked;
        bool steward;
        bool waiting; // Carried over, and silent since. It spares all others a look at `carriesDue`.
        uint32 announcements;
    }

    bytes32 private constant KEY_TYPE = keccak256("Key(address signer,bytes32 encryptionKey)");
    uint256 private constant MAX_NAME_BYTES = 64;

    uint32 public operator = 1;
    /// @notice Counts revocations, rotations, handovers and changes of stewards. Shared keys name it.
    uint32 public epoch;
    uint32 public memberCount;
    uint8 public stewardQuorum;
    /// @notice The statements that an upgrade has yet to carry over. Nobody else can act until it is 0.
    uint32 public carriesDue;
    /// @notice The tasks that the predecessor opened. Their numbers are not used again.
    uint32 public earlierTasks;
    uint32[] public stewards;
    /// @notice The deployment that this one continues. All zero if there is none.
    Succession public predecessor;
    mapping(uint32 id => Member) public members;
    mapping(address ticket => Invitation) public invitations;
    mapping(bytes32 statement => mapping(uint32 member => bool)) public endorsed;
    mapping(address signer => bool) private keyUsed;
    mapping(bytes32 nameHash => bool) private nameUsed;
    mapping(bytes32 statement => bool) private noted;

    /// @param ticket The invitation that it used, if any.
    event Admitted(uint32 indexed member, address indexed signer, address indexed ticket, uint8 roles, string name);
    event MemberRevoked(uint32 indexed member);
    event KeyRotated(uint32 indexed member, address indexed signer);
    event HandedOver(uint32 indexed operator);
    event Announced(uint32 indexed author, string nodes);
    event Invited(address indexed ticket, uint8 roles, uint64 expiry, string name);
    event Uninvited(address indexed ticket);
    event StewardsSet(uint8 quorum, uint32[] stewards);
    event Endorsed(bytes32 indexed statement, uint32 indexed author);
    event Noted(
        uint32 indexed task, uint32 indexed author, bytes32 indexed subject, uint32 round, string topic, string cid
    );
    /// @notice The upgrade from the registry at this address is complete.
    event Succeeded(address indexed predecessor);

    error KeyTaken(address signer);
    error LacksQuorum(uint256 votes, uint256 quorum);
    error LacksRole(uint32 author, uint8 role);
    error NameTaken();
    error NotInvited(address ticket);
    error NotMember(uint32 member);
    error OperatorStays();
    error Revoked(uint32 member);
    error StaleKeys(uint256 epoch, uint256 current);
    error WrongSuccession();

    modifier onlyDeployment() {
        require(
            msg.sender == areaFusion || msg.sender == globalFusion || msg.sender == modelReleases
                || msg.sender == modelIndex,
            OnlyDeployment(msg.sender)
        );
        _;
    }

    constructor(bytes32 salt_) Ledger(salt_) {}

    /// @notice Checks a statement's author and signature, and records it.
    /// @dev Only for the deployment's other contracts. They check their own rules afterwards, and a
    /// refusal undoes the record.
    function append(Kind kind, bytes memory body, Signature calldata by) external onlyDeployment returns (bytes32) {
        return _append(kind, body, by);
    }

    /// @notice Makes a new member.
    /// @dev Requirements: as the operator; a key and a name that were never used. The deployer first admits itself.
    function admit(Admission calldata admission, Signature calldata by) external {
        // This is the first record.
        // slither-disable-next-line incorrect-equality
        if (head == deployment) {
            _requireInstalled();
            members[1].signer = founder;
        }
        _requireOperator(_append(Kind.Admit, abi.encode(admission), by), by.author);
        _requireName(admission.name);
        _addMember(admission.key, admission.roles, admission.name, address(0));
        require(memberCount > 1 || admission.key.signer == founder, BadSignature(founder));
    }

    /// @notice Ends a membership for good.
    /// @dev Requirements: as the operator; an active member that is neither the operator nor a steward.
    function revoke(Subject calldata subject, Signature calldata by) external {
        _requireOperator(_append(Kind.Revoke, abi.encode(subject), by), by.author);
        Member storage member = _active(subject.member);
        require(subject.member != operator && !member.steward, OperatorStays());
        member.revoked = true;
        ++epoch;
        emit MemberRevoked(subject.member);
    }

    /// @notice Replaces the author's key.
    /// @dev Requirements: the old key signs; the new one was never used.
    function rotate(Key calldata key, Signature calldata by) external {
        _append(Kind.Rotate, abi.encode(key), by);
        _claimKey(key);
        members[by.author].signer = key.signer;
        ++epoch;
        emit KeyRotated(by.author, key.signer);
    }

    /// @notice Makes another member the operator. Stewards use it to replace a lost operator's key.
    /// @dev Requirements: as the operator; an active member; the current epoch, so that it works only once.
    function handOver(Subject calldata subject, Signature calldata by) external {
        _requireOperator(_append(Kind.Handover, abi.encode(subject), by), by.author);
        _active(subject.member);
        requireEpoch(subject.epoch);
        operator = subject.member;
        ++epoch;
        emit HandedOver(subject.member);
    }

    /// @notice Says where the author's IPFS node is.
    /// @dev Requirements: the right count of earlier announcements, so that an old one cannot be replayed.
    function announce(Announcement calldata announcement, Signature calldata by) external {
        _append(Kind.Announce, abi.encode(announcement), by);
        require(announcement.earlier == members[by.author].announcements++, AlreadySubmitted(by.author));
        emit Announced(by.author, announcement.nodes);
    }

    /// @notice Lets whoever holds a one-time key become a member, with this name and these roles.
    /// @dev Requirements: as the operator; a one-time key that was never used.
    function invite(Invitation calldata invitation, Signature calldata by) external {
        _requireOperator(_append(Kind.Invite, abi.encode(invitation), by), by.author);
        _requireName(invitation.name);
        require(!keyUsed[invitation.ticket], KeyTaken(invitation.ticket));
        keyUsed[invitation.ticket] = true;
        invitations[invitation.ticket] = invitation;
        emit Invited(invitation.ticket, invitation.roles, invitation.expiry, invitation.name);
    }

    /// @notice Cancels an invitation.
    /// @dev Requirements: as the operator; an invitation that is neither used nor cancelled.
    function uninvite(address ticket, Signature calldata by) external {
        _requireOperator(_append(Kind.Uninvite, abi.encode(ticket), by), by.author);
        _takeInvitation(ticket);
        emit Uninvited(ticket);
    }

    /// @notice Uses an invitation.
    /// @dev Requirements: its one-time key signs, as author 0; it is open and has not expired; its name and
    /// the new key were never used.
    function accept(Acceptance calldata acceptance, Signature calldata by) external {
        Checks.requireAuthor(by.author, 0);
        _fold(Kind.Accept, abi.encode(acceptance), by, acceptance.ticket);
        Invitation memory invitation = _takeInvitation(acceptance.ticket);
        Checks.requireBy(invitation.expiry);
        _addMember(acceptance.key, invitation.roles, invitation.name, acceptance.ticket);
    }

    /// @notice Puts the operator's powers under a quorum of stewards or, with none, gives them back.
    /// @dev Requirements: as the operator; at most 32 active members, by rising id; the current epoch.
    function setStewards(Stewardship calldata next, Signature calldata by) external {
        _requireOperator(_append(Kind.Stewards, abi.encode(next), by), by.author);
        Checks.requireVoters(next.stewards, next.quorum);
        requireEpoch(next.epoch);
        for (uint256 i = 0; i < stewards.length; ++i) {
            members[stewards[i]].steward = false;
        }
        for (uint256 i = 0; i < next.stewards.length; ++i) {
            _active(next.stewards[i]).steward = true;
        }
        (stewards, stewardQuorum) = (next.stewards, next.quorum);
        ++epoch;
        emit StewardsSet(next.quorum, next.stewards);
    }

    /// @notice Votes for the statement with this hash, before it is sent. Stewards and approvers use it.
    /// @dev Requirements: once for each author and statement.
    function endorse(bytes32 statement, Signature calldata by) external {
        _append(Kind.Endorse, abi.encode(statement), by);
        require(!endorsed[statement][by.author], AlreadySubmitted(by.author));
        endorsed[statement][by.author] = true;
        emit Endorsed(statement, by.author);
    }

    /// @notice Records a statement that no contract enforces, such as metrics or a replay's outcome.
    /// @dev Requirements: a topic of 1 to 64 ASCII characters; a CID or none; each statement once.
    function note(Note calldata entry, Signature calldata by) external {
        bytes32 statement = _append(Kind.Note, abi.encode(entry), by);
        Checks.requireAscii(entry.topic, 1, MAX_NAME_BYTES);
        if (bytes(entry.cid).length != 0) Checks.requireCid(entry.cid);
        require(!noted[statement], AlreadySubmitted(by.author));
        noted[statement] = true;
        emit Noted(entry.task, by.author, entry.subject, entry.round, entry.topic, entry.cid);
    }

    /// @notice Continues a deployment of version 1. The author becomes the operator.
    /// @dev Requirements: it is the first record; the deployer signs.
    /// Readers check that the deployer was its operator, and that all is carried over truly.
    function succeed(Succession calldata succession, Signature calldata by) external {
        _requireInstalled();
        require(head == deployment && succession.carries > 0, WrongSuccession());
        _fold(Kind.Succeed, abi.encode(succession), by, founder);
        predecessor = succession;
        (operator, carriesDue, earlierTasks) = (by.author, succession.carries, succession.tasks);
    }

    /// @notice Enters the predecessor's next members, under the numbers that they had.
    /// @dev Requirements: those of `appendCarry`.
    function carryMembers(CarriedMembers calldata carried, Signature calldata by) external {
        _appendCarry(Kind.CarryMembers, abi.encode(carried), by, carried.remaining);
        for (uint256 i = 0; i < carried.members.length; ++i) {
            CarriedMember calldata member = carried.members[i];
            members[++memberCount] = Member(member.signer, member.roles, member.revoked, false, true, 0);
            keyUsed[member.signer] = nameUsed[keccak256(member.name)] = true;
        }
        for (uint256 i = 0; i < carried.formerKeys.length; ++i) {
            keyUsed[carried.formerKeys[i]] = true;
        }
    }

    /// @notice `append`, for a statement that carries something over.
    /// @dev Requirements: the deployer signs, as the operator; it is the next such statement that is due.
    function appendCarry(Kind kind, bytes memory body, Signature calldata by, uint32 remaining)
        external
        onlyDeployment
    {
        _appendCarry(kind, body, by, remaining);
    }

    function requireRole(uint32 member, uint8 role) external view {
        require(members[member].roles & role != 0, LacksRole(member, role));
    }

    function isRevoked(uint32 member) external view returns (bool) {
        return members[member].revoked;
    }

    function signerOf(uint32 member) external view returns (address) {
        return members[member].signer;
    }

    /// @notice Whether a statement has the operator's powers.
    function isAsOperator(bytes32 statement, uint32 author) external view returns (bool) {
        bool entitled = author == operator || members[author].steward;
        return entitled && _votes(statement, author, stewards) >= stewardQuorum;
    }

    /// @notice Refuses unless a quorum of the voters signed or endorsed a statement. The revoked do not count.
    function requireQuorum(bytes32 statement, uint32 author, uint32[] memory voters, uint8 quorum) public view {
        uint256 votes = _votes(statement, author, voters);
        require(votes >= quorum, LacksQuorum(votes, quorum));
    }

    function requireEpoch(uint32 given) public view {
        require(given == epoch, StaleKeys(given, epoch));
    }

    function _append(Kind kind, bytes memory body, Signature calldata by) private returns (bytes32) {
        Member storage author = members[by.author];
        (address signer, bool revoked, bool waiting) = (author.signer, author.revoked, author.waiting);
        if (signer == address(0) || revoked || waiting) {
            _active(by.author);
            require(carriesDue == 0, WrongSuccession());
            author.waiting = false;
        }
        return _fold(kind, body, by, signer);
    }

    function _appendCarry(Kind kind, bytes memory body, Signature calldata by, uint32 remaining) private {
        require(carriesDue > 0 && remaining == carriesDue && by.author == operator, WrongSuccession());
        _fold(kind, body, by, founder);
        if (--carriesDue == 0) emit Succeeded(predecessor.registry);
    }

    function _addMember(Key calldata key, uint8 roles, string memory name, address ticket) private {
        _claimKey(key);
        require(!nameUsed[keccak256(bytes(name))], NameTaken());
        nameUsed[keccak256(bytes(name))] = true;
        members[++memberCount] = Member(key.signer, roles, false, false, false, 0);
        emit Admitted(memberCount, key.signer, ticket, roles, name);
    }

    /// @dev The key's own signature stops the operator from pairing it with another encryption key.
    function _claimKey(Key calldata key) private {
        bytes32 keyHash = keccak256(abi.encode(KEY_TYPE, key.signer, key.encryptionKey));
        _requireSignature(keyHash, key.v, key.r, key.s, key.signer);
        require(!keyUsed[key.signer], KeyTaken(key.signer));
        keyUsed[key.signer] = true;
    }

    function _takeInvitation(address ticket) private returns (Invitation memory invitation) {
        invitation = invitations[ticket];
        require(bytes(invitation.name).length != 0, NotInvited(ticket));
        delete invitations[ticket];
    }

    function _active(uint32 id) private view returns (Member storage member) {
        member = members[id];
        require(member.signer != address(0), NotMember(id));
        require(!member.revoked, Revoked(id));
    }

    function _requireOperator(bytes32 statement, uint32 author) private view {
        if (!members[author].steward) Checks.requireAuthor(author, operator);
        requireQuorum(statement, author, stewards, stewardQuorum);
    }

    function _votes(bytes32 statement, uint32 author, uint32[] memory voters) private view returns (uint256 votes) {
        for (uint256 i = 0; i < voters.length; ++i) {
            uint32 voter = voters[i];
            if (!members[voter].revoked && (voter == author || endorsed[statement][voter])) ++votes;
        }
    }

    function _requireName(string calldata name) private pure {
        require(bytes(name).length >= 1 && bytes(name).length <= MAX_NAME_BYTES, Malformed());
    }
}
