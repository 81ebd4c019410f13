// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {AlreadySubmitted, IKeyRegistry, StaleKeys, WrongAuthor} from "./Interfaces.sol";
import {Kind, Malformed, Statements} from "./Statements.sol";

/// @title Named, versioned model files. A name stays with its first publisher.
/// @notice A version is never overwritten; its publisher or the operator can recall it.
contract ModelReleases {
    using Statements for bytes;

    struct Release {
        uint32 publisher;
        bool recalled;
    }

    IKeyRegistry private immutable registry;
    mapping(bytes32 nameHash => uint32) private owners;
    mapping(bytes32 nameAndVersion => bool) private versions;
    mapping(bytes32 statementHash => Release) private releases;
    mapping(bytes32 statementHash => bool) private shares;

    error VersionTaken();
    error UnknownRelease(bytes32 release);
    error AlreadyRecalled(bytes32 release);

    constructor(IKeyRegistry registry_) {
        registry = registry_;
    }

    /// @notice Wraps a release's key to readers. Details: size (8), zero (4), public key (32),
    /// readers (4 each). Context: the registry's epoch.
    function share(bytes calldata signed) external {
        registry.append(signed, Kind.Share);
        uint256 length = signed.details().length;
        require(signed.hasContent() && length >= 44 && length % 4 == 0, Malformed());
        uint256 epoch = registry.epoch();
        require(uint256(signed.context()) == epoch, StaleKeys(uint256(signed.context()), epoch));
        bytes32 statement = signed.hash();
        require(!shares[statement], AlreadySubmitted(signed.author()));
        shares[statement] = true;
    }

    /// @notice Details: size (8), channel (4), the lengths of the name (1) and version (1), both, JSON.
    function publish(bytes calldata signed) external {
        registry.append(signed, Kind.Publish);
        bytes calldata details = signed.details();
        require(signed.hasContent() && details.length >= 14, Malformed());
        uint256 nameEnd = 14 + details.uintAt(12, 1);
        uint256 versionEnd = nameEnd + details.uintAt(13, 1);
        require(nameEnd > 14 && versionEnd > nameEnd && details.length >= versionEnd, Malformed());
        bytes32 name = keccak256(details[14:nameEnd]);
        require(owners[name] == 0 || owners[name] == signed.author(), WrongAuthor(signed.author(), owners[name]));
        bytes32 version = keccak256(details[12:versionEnd]);
        require(!versions[version], VersionTaken());
        owners[name] = signed.author();
        versions[version] = true;
        releases[signed.hash()].publisher = signed.author();
    }

    /// @notice Details: JSON with the reason. Context: the hash of the statement that published it.
    function recall(bytes calldata signed) external {
        registry.append(signed, Kind.Recall);
        Release storage release = releases[signed.context()];
        require(release.publisher != 0, UnknownRelease(signed.context()));
        require(
            signed.author() == release.publisher || signed.author() == registry.operator(),
            WrongAuthor(signed.author(), release.publisher)
        );
        require(!release.recalled, AlreadyRecalled(signed.context()));
        release.recalled = true;
    }
}
