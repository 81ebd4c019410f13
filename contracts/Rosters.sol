// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import "./Checks.sol";
import {KeyRegistry} from "./KeyRegistry.sol";
import "./Statements.sol";

/// @notice What SC_a asks of SC_g.
interface ITasks {
    /// @notice Refuses unless the task is running.
    function running(uint32 task) external view returns (uint32 issuer, uint32 round);
    /// @notice Refuses unless the task is in this round, on this base.
    function requireRound(uint32 task, uint32 round, bytes32 base) external view returns (bool isFusing);
    /// @notice Tells it that every place in the roster has been taken.
    function everyoneJoined(uint32 task) external;
}

// State is written after calls to the deployment's own contracts, which call no other.
// `append` gives a statement's hash, which most calls do not need. It reverts on any fault.
// slither-disable-start reentrancy-no-eth,unused-return

/// @title The part of SC_a that knows who takes part in a task, and from which round.
/// @dev A change of roster always holds from the next round, so a round's list never changes its size.
abstract contract Rosters {
    struct Seat {
        bool known; // It has joined, or was added.
        bool wasAway; // Before the round `from`.
        bool away;
        uint16 area;
        uint16 cohort;
        uint16 cohortSize;
        uint32 from;
        uint32 changes;
        uint32 lastRound; // Of its last input.
    }

    struct AreaRoster {
        uint32 server;
        bool serverJoined;
        uint16 enough;
        uint16 firstSize;
        uint16 size; // How many owe an input from the next round on.
        uint32[] participants;
    }

    struct Roster {
        bytes32 terms;
        uint32 globalServer;
        bool globalServerJoined;
        uint16 areaCount;
        uint16 cohort;
        uint32 vacant; // The places of the opening that nobody has taken.
        mapping(uint16 area => AreaRoster) areas;
        mapping(uint32 member => Seat) seats;
    }

    uint256 private constant MAX_AREAS = 256;
    uint256 private constant MAX_AREA_SIZE = 4096;

    KeyRegistry internal immutable registry;
    ITasks internal immutable globalFusion;
    mapping(uint32 task => Roster) internal rosters;

    event Joined(uint32 indexed task, uint32 indexed author, uint8 role, uint16 area);
    event Added(uint32 indexed task, uint32 indexed member, uint16 area, uint32[] suspended);
    event Left(uint32 indexed task, uint32 indexed author);

    error WrongTerms(bytes32 terms, bytes32 expected);

    modifier onlyGlobalFusion() {
        require(msg.sender == address(globalFusion), OnlyDeployment(msg.sender));
        _;
    }

    constructor() {
        registry = KeyRegistry(msg.sender);
        globalFusion = ITasks(registry.globalFusion());
    }

    /// @notice Consents to a task's terms, in one place of its roster.
    /// @dev Requirements: the task is running; its current terms; the place is the author's, and the author
    /// has that role; the place is free, or is a seat that the author is away from.
    function join(Consent calldata consent, Signature calldata by) external {
        registry.append(Kind.Join, abi.encode(consent), by);
        (, uint32 round) = globalFusion.running(consent.task);
        Roster storage roster = _underTerms(consent.task, consent.terms);
        AreaRoster storage area = _area(roster, consent.area);
        bool isFirst = true;
        if (consent.role == PARTICIPANT) {
            isFirst = _takeSeat(roster, consent, by.author, round);
        } else if (consent.role == AREA_SERVER) {
            Checks.requireAuthor(by.author, area.server);
            require(!area.serverJoined, AlreadyJoined(by.author, consent.task));
            area.serverJoined = true;
        } else {
            require(consent.role == GLOBAL_SERVER, Malformed());
            Checks.requireAuthor(by.author, roster.globalServer);
            require(!roster.globalServerJoined, AlreadyJoined(by.author, consent.task));
            roster.globalServerJoined = true;
        }
        registry.requireRole(by.author, consent.role);
        emit Joined(consent.task, by.author, consent.role, consent.area);
        if (isFirst && --roster.vacant == 0) globalFusion.everyoneJoined(consent.task);
    }

    /// @notice Lists a new participant, which counts from the round after it joins.
    /// @dev Requirements: by the issuer, once round 1 has opened; the current terms, which this replaces; a
    /// participant that has no seat yet; each suspended member has a seat, and is not away.
    function addParticipant(Addition calldata addition, Signature calldata by) external {
        bytes32 statement = registry.append(Kind.Add, abi.encode(addition), by);
        (uint32 issuer, uint32 round) = globalFusion.running(addition.task);
        Roster storage roster = _underTerms(addition.task, addition.terms);
        Checks.requireAuthor(by.author, issuer);
        require(round > 0, WrongPhase());
        uint32[] storage participants = _area(roster, addition.area).participants;
        registry.requireRole(addition.member, PARTICIPANT);
        require(!roster.seats[addition.member].known, AlreadyJoined(addition.member, addition.task));
        require(participants.length < MAX_AREA_SIZE, Malformed());
        for (uint256 i = 0; i < addition.suspended.length; ++i) {
            _giveUpSeat(roster, addition.task, addition.suspended[i], round);
        }
        _newSeat(roster, addition.member, addition.area, participants.length).away = true;
        participants.push(addition.member);
        roster.terms = statement;
        emit Added(addition.task, addition.member, addition.area, addition.suspended);
    }

    /// @notice Gives up the author's seat, from the next round.
    /// @dev Requirements: the task is running; the author has a seat, and is not away; the seat's `changes`.
    function leaveTask(Departure calldata departure, Signature calldata by) external {
        registry.append(Kind.Leave, abi.encode(departure), by);
        (, uint32 round) = globalFusion.running(departure.task);
        Roster storage roster = rosters[departure.task];
        _requireChanges(roster.seats[by.author], departure.changes);
        _giveUpSeat(roster, departure.task, by.author, round);
        emit Left(departure.task, by.author);
    }

    /// @notice Refuses unless the author has joined in a role. `area` matters only for an area server.
    function requireJoined(uint32 task, uint8 role, uint16 area, uint32 author) public view {
        Roster storage roster = rosters[task];
        bool joined = roster.seats[author].changes > 0;
        if (role == AREA_SERVER) {
            Checks.requireAuthor(author, _area(roster, area).server);
            joined = roster.areas[area].serverJoined;
        } else if (role == GLOBAL_SERVER) {
            Checks.requireAuthor(author, roster.globalServer);
            joined = roster.globalServerJoined;
        }
        require(joined, NotJoined(author, task));
    }

    /// @notice An area's members, with those who were added. Its server's verdicts follow this order.
    function membersOf(uint32 task, uint16 area) external view returns (uint32 server, uint32[] memory participants) {
        return (rosters[task].areas[area].server, rosters[task].areas[area].participants);
    }

    function _openRoster(Terms calldata terms, bytes32 statement) internal {
        require(terms.areas.length >= 1 && terms.areas.length <= MAX_AREAS && terms.cohort >= 1, Malformed());
        Roster storage roster = rosters[terms.task];
        uint32 places = 1;
        for (uint16 i = 0; i < terms.areas.length; ++i) {
            Area calldata given = terms.areas[i];
            uint16 size = uint16(given.participants.length); // A statement has no room for more.
            require(size >= 1, Malformed());
            AreaRoster storage area = roster.areas[i];
            (area.size, area.enough) = (size, given.enough);
            (area.server, area.firstSize, area.participants) = (given.server, size, given.participants);
            places += 1 + size;
        }
        (roster.terms, roster.globalServer, roster.vacant) = (statement, terms.globalServer, places);
        (roster.areaCount, roster.cohort) = (uint16(terms.areas.length), terms.cohort);
    }

    function _area(Roster storage roster, uint16 area) internal view returns (AreaRoster storage) {
        require(area < roster.areaCount, WrongArea(area));
        return roster.areas[area];
    }

    /// @return isFirst Whether it takes a place of the opening.
    function _takeSeat(Roster storage roster, Consent calldata consent, uint32 author, uint32 round)
        private
        returns (bool isFirst)
    {
        uint32[] storage participants = roster.areas[consent.area].participants;
        require(consent.seat < participants.length, Malformed());
        Checks.requireAuthor(author, participants[consent.seat]);
        Seat storage seat = roster.seats[author];
        isFirst = !seat.known;
        require(isFirst || (seat.away && seat.area == consent.area), AlreadyJoined(author, consent.task));
        _requireChanges(seat, consent.changes);
        if (isFirst) _newSeat(roster, author, consent.area, consent.seat).changes = 1;
        else _setAway(roster, seat, false, round);
    }

    /// @dev The area is cut in order into cohorts, and the rest joins the last. Newcomers begin a new one.
    function _newSeat(Roster storage roster, uint32 member, uint16 area, uint256 place)
        private
        returns (Seat storage seat)
    {
        (uint256 size, uint256 first) = (roster.cohort, roster.areas[area].firstSize);
        uint256 last = Math.max(first / size, 1) - 1;
        uint256 cohort = place < first ? Math.min(place / size, last) : last + 1 + (place - first) / size;
        seat = roster.seats[member];
        (seat.known, seat.area, seat.cohort) = (true, area, uint16(cohort));
        seat.cohortSize = uint16(cohort == last ? first - last * size : size);
    }

    function _giveUpSeat(Roster storage roster, uint32 task, uint32 member, uint32 round) private {
        Seat storage seat = roster.seats[member];
        require(seat.known && !seat.away, NotJoined(member, task));
        _setAway(roster, seat, true, round);
    }

    function _setAway(Roster storage roster, Seat storage seat, bool away, uint32 round) private {
        AreaRoster storage area = roster.areas[seat.area];
        (seat.wasAway, seat.away, seat.from) = (_isAway(seat, round), away, round + 1);
        area.size = away ? area.size - 1 : area.size + 1;
        ++seat.changes;
    }

    function _isAway(Seat storage seat, uint32 round) internal view returns (bool) {
        return round >= seat.from ? seat.away : seat.wasAway;
    }

    function _underTerms(uint32 task, bytes32 terms) private view returns (Roster storage roster) {
        roster = rosters[task];
        require(terms == roster.terms, WrongTerms(terms, roster.terms));
    }

    /// @dev So that nobody can replay an old consent or departure.
    function _requireChanges(Seat storage seat, uint32 changes) private view {
        require(changes == seat.changes, StaleRevision(changes, seat.changes));
    }
}
// slither-disable-end reentrancy-no-eth,unused-return
