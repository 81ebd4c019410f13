// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

// What members sign. A call takes one of these structs and its author's `Signature`, and anyone may
// send it. Members, tasks and rounds count from 1; areas count from 0.

enum Kind {
    Admit,
    Revoke,
    Rotate,
    Handover,
    Announce,
    Invite,
    Uninvite,
    Accept,
    Stewards,
    Endorse,
    Note,
    Succeed,
    CarryMembers,
    CarryModels,
    Open,
    Join,
    Add,
    Leave,
    Channel,
    FirstModel,
    Update,
    GroupMeans,
    AreaModel,
    GlobalModel,
    Clustering,
    SignOff,
    Dispute,
    Timeout,
    Cancel,
    Share,
    Publish,
    Publisher,
    Stage,
    Approve,
    Recall
}

// A member's roles are a sum of these. 16 is the auditor's, which no contract asks for.
uint8 constant PARTICIPANT = 1;
uint8 constant AREA_SERVER = 2;
uint8 constant GLOBAL_SERVER = 4;
uint8 constant ISSUER = 8;

/// @notice An EIP-712 signature of `Statement(uint8 kind,uint32 author,bytes body)`.
/// @dev The body is the ABI encoding of the call's struct. Only an `Input` is packed instead.
struct Signature {
    uint32 author;
    bytes32 r;
    bytes32 s;
    uint8 v;
}

/// @notice A signing key, and its own signature of `Key(address signer,bytes32 encryptionKey)`.
struct Key {
    address signer;
    bytes32 encryptionKey;
    bytes32 r;
    bytes32 s;
    uint8 v;
}

struct Admission {
    Key key;
    uint8 roles;
    string name;
}

/// @notice Whom a revocation or a handover is about.
struct Subject {
    uint32 member;
    uint32 epoch;
}

struct Announcement {
    uint32 earlier; // How often its author has announced before.
    string nodes; // The addresses of its IPFS node, a line each.
}

struct Invitation {
    address ticket; // A one-time key.
    uint8 roles;
    uint64 expiry;
    string name;
}

struct Acceptance {
    address ticket;
    Key key;
}

struct Stewardship {
    uint32 epoch;
    uint8 quorum;
    uint32[] stewards;
}

/// @notice Anything that no contract has to enforce. Its `topic` says how to read its `data`.
struct Note {
    uint32 task;
    uint32 round;
    uint16 area;
    bytes32 subject;
    string cid;
    bytes32 digest;
    uint64 size;
    string topic;
    bytes data;
}

/// @notice The deployment that this one continues, and where it ended.
struct Succession {
    address registry;
    bytes32 salt;
    uint64 deployedAt;
    uint32 records;
    bytes32 head;
    uint32 tasks;
    uint32 carries; // The statements that follow, to carry its members and models over.
}

struct CarriedMember {
    address signer;
    uint8 roles;
    bool revoked;
    bytes name;
}

struct CarriedMembers {
    uint32 remaining; // The carrying statements that are still due, with this one.
    CarriedMember[] members;
    address[] formerKeys;
}

/// @notice A first model, a result that was signed off, or a release.
struct Model {
    bytes32 id; // The hash of the statement that submitted or published it.
    bytes32 digest; // A release's is the SHA-256 of its file.
    uint32 task; // 0 for a release.
    uint32 round; // 0 for a release or a first model.
    uint32 author;
    uint32 owner; // The task's issuer, or the name's owner.
    address signer;
    string cid;
    string name; // Empty unless it is a release.
    string version;
    bytes32[] parents; // The ids of the models that its author named.
}

struct CarriedModel {
    Model model;
    bool recalled;
    bool descendants;
}

struct CarriedModels {
    uint32 remaining;
    CarriedModel[] models;
}

/// @notice The seconds that each step may take, from when it can begin.
struct Deadlines {
    uint32 join;
    uint32 update;
    uint32 areaModel;
    uint32 globalModel;
    uint32 signOff;
}

struct Area {
    uint32 server;
    uint16 enough; // Its list closes `grace` seconds after this many inputs. 0 turns that off.
    uint32[] participants;
}

struct Terms {
    uint32 task;
    bytes32 digest; // The first model's.
    uint32 rounds;
    bool hasTheta;
    int128 theta; // The score that ends the task, in billionths.
    bool clustering; // Whether one round of group means follows the training.
    bool together; // Whether every area model waits until all the lists have closed.
    uint16 cohort; // `enough` counts only whole groups of this many participants.
    uint32 grace;
    Deadlines deadlines;
    uint32 globalServer;
    Area[] areas;
    bytes32[] parents; // The ids of the models that the first model came from.
    string policy; // JSON: what the roles follow and the audit checks.
}

struct Consent {
    uint32 task;
    uint16 area;
    bytes32 terms; // The hash of the opening or, after it, of the latest addition.
    uint8 role;
    uint32 seat; // A participant's place in its area's list.
    uint32 changes; // How often its seat has been taken or given up.
}

struct Addition {
    uint32 task;
    uint16 area;
    bytes32 terms;
    uint32 member;
    uint32[] suspended; // Those whose content gains a reader. They sit out until they join again.
}

struct Departure {
    uint32 task;
    uint32 changes;
}

enum Purpose {
    Updates,
    AreaModels,
    GlobalModels,
    Rotation
}

/// @notice A key that a task's content is sealed to. The CID is of its wraps to the readers.
struct Channel {
    uint32 task;
    uint16 area;
    uint32 epoch;
    string cid;
    uint64 size;
    bytes32 publicKey;
    uint8 purpose;
    uint32 earlier; // The channels of this purpose and area before it.
}

/// @notice A first model, an update or group means.
struct Input {
    uint32 task;
    uint32 round;
    uint16 area;
    bytes32 base; // The digest of the model that the round started from.
    string cid;
    bytes32 digest;
    uint64 size;
    uint32 channel; // The number of the record of the key that it is sealed to.
    uint32 samples;
    bytes extra; // For round types that need more.
}

/// @notice An area model, a global model or a clustering. It has no CID if there was no quorum.
struct Fusion {
    uint32 task;
    uint32 round;
    uint16 area;
    bytes32 base;
    string cid;
    bytes32 digest;
    uint64 size;
    uint32 channel;
    uint32 listed; // Where the terms say `together`, an area model's count of all areas' updates.
    bytes verdicts; // Packed `Verdict`s, so that thousands fit in one transaction.
}

/// @notice What a server made of one input. Verdicts follow the order of the terms.
struct Verdict {
    uint32 record;
    uint8 reason; // 0 accepted, 1 accepted and cut down; any other, rejected.
    bool capped; // Its count of samples was cut down.
    uint32 tensor; // The one at fault, counted from 1 in order of name; 0 for none.
    bytes8 weight; // IEEE 754.
}

/// @notice A sign-off or a dispute.
struct Review {
    uint32 task;
    uint32 round;
    bytes32 base;
    bytes32 digest; // The result's.
    bool scored;
    int128 score; // In billionths.
}

struct Timeout {
    uint32 task;
    uint32 round;
    bytes32 base;
}

/// @notice A release's key. The CID is of its wraps to the readers.
struct Share {
    uint32 epoch;
    string cid;
    uint64 size;
    bytes32 publicKey;
    uint32[] readers;
}

struct Release {
    string cid;
    bytes32 digest; // The SHA-256 of the file.
    uint64 size;
    uint32 channel; // The number of the record of its first share; 0 if it is public.
    string name;
    string version;
    bytes32[] parents;
    string label; // JSON, with the model card.
}

struct Publisher {
    string name;
    uint32 revision; // How often the name's publishers and stages have changed.
    uint32 member;
    bool allowed;
}

struct Stage {
    string name;
    uint32 revision;
    string stage;
    uint8 quorum;
    uint32[] approvers;
}

struct Approval {
    bytes32 model;
    string stage;
}

struct Recall {
    bytes32 model;
    string reason;
    string cause; // The member or model that it was reached by. If given, descendants stop too.
    bool copies;
    bool descendants;
}
