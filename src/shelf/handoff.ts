// The metadata of a shelved handoff: its types, limits, ids, and the status that is derived from its events.
// The property names of Handoff, ShelfEvent and CommitSummary are stored keys.

import type { RedactedText } from "../redaction/redactor.ts";
import { stripControlCharacters } from "../utils/text.ts";
import { UnsupportedVersionError } from "./errors.ts";
import type { Person, Project } from "./identity.ts";

export const MAX_DOCUMENT_BYTES = 1024 * 1024;
/** The size limit of a handoff's patch and bundle together. */
export const MAX_PATCH_BYTES = 5 * 1024 * 1024;
/** The length limit of a note or a reply, in code points. */
export const MAX_NOTE_LENGTH = 2000;
export const MAX_HANDOFF_FILES = 1000;
export const MAX_HANDOFF_SESSIONS = 100;
export const MAX_BUNDLE_COMMITS = 1000;
export const MAX_COMMIT_SUBJECTS = 20;
/** The maximum age at which a handoff is announced in new sessions and its sent files are checked for edits. */
export const RECENT_HANDOFF_AGE_MS = 7 * 24 * 60 * 60 * 1000;

/** An upper bound on the duration of a push, including retries. */
export const MAX_SEND_DURATION_MS = 10 * 60 * 1000;

const INTERFACE_LABELS = { pi: "Pi", cli: "the command line", mcp: "MCP", dashboard: "the dashboard" } as const;

/** Accepts any string besides `KnownValue`, because a later release may store other event types and interfaces. */
type OpenUnion<KnownValue> = KnownValue | (string & {});

/** One entry in a handoff's event log. */
export interface ShelfEvent {
	readonly type: OpenUnion<
		| "saved"
		| "sent"
		| "claimed"
		| "released"
		| "replied"
		| "declined"
		| "done"
		| "continued"
		| "confirmed"
		| "unconfirmed"
	>;
	/** The user who caused the event. */
	readonly by: Person;
	/** The time of the event, in ISO 8601 format and UTC. */
	readonly at: string;
	/** The interface through which the event was caused. */
	readonly via: OpenUnion<keyof typeof INTERFACE_LABELS>;
	/** The recipient's e-mail address. Set on `sent` and `continued` events. */
	readonly to?: string;
	/** The text of a reply, or the note attached to another event. */
	readonly text?: string;
	/** The id of the new handoff in which the holder forwarded the work. Set on `continued` events. */
	readonly next?: string;
	/** The remote's URL and the pushing process's `OWNER_ID`. Set on the `sent` events of a local copy. */
	readonly attempt?: { readonly remote: string; readonly owner: string };
}

/** The sender's description of the unpushed commits in a handoff's bundle. */
export interface CommitSummary {
	readonly count: number;
	/** The subjects of up to MAX_COMMIT_SUBJECTS commits, newest first. */
	readonly subjects: readonly string[];
	readonly files: readonly string[];
}

/** The code that is sent with a handoff. */
export interface CodeChanges {
	/** The uncommitted changes, as a git patch. */
	readonly patch?: Buffer;
	/** The unpushed commits, as a git bundle. */
	readonly bundle?: Buffer;
}

/** A handoff's metadata. Its document and its code are stored separately. */
export interface Handoff {
	readonly version: number;
	readonly id: string;
	readonly title: string;
	readonly project: Project;
	readonly author: Person;
	/** The id of the handoff that this one continues. */
	readonly parent?: string;
	/** The file names, without extension, of the sessions that led to this handoff, oldest first. */
	readonly sessions: readonly string[];
	/** The hash of HEAD when the handoff was saved, or of the newest commit that was sent. */
	readonly commit?: string;
	readonly branch?: string;
	/** The files with uncommitted changes, relative to the repository root. */
	readonly files: readonly string[];
	/** The subset of `files` that the patch does not have. Set only for a handoff on a team remote. */
	readonly withheld?: readonly string[];
	readonly commits?: CommitSummary;
	/** The recipient's e-mail address. Set only for a handoff on a team remote. */
	readonly to?: string;
	/** The note of the most recent sender. */
	readonly note?: string;
	/** The event log, oldest first. It is never empty. */
	readonly events: readonly ShelfEvent[];
}

/** An event that may be stored. */
export interface RedactedEvent extends ShelfEvent {
	readonly text?: RedactedText;
}

/** Metadata that may be stored, sent or posted. */
export interface RedactedHandoff extends Handoff {
	readonly title: RedactedText;
	readonly note?: RedactedText;
	readonly events: readonly RedactedEvent[];
}

/** Returns the display name of the event's interface, or `via` itself if this release does not know it. */
export function getInterfaceLabel({ via }: ShelfEvent): string {
	return Object.hasOwn(INTERFACE_LABELS, via) ? INTERFACE_LABELS[via as keyof typeof INTERFACE_LABELS] : via;
}

export function getLastEvent(handoff: Handoff): ShelfEvent {
	return handoff.events[handoff.events.length - 1] as ShelfEvent;
}

/** Returns the first event, which records when and how the handoff was saved. */
export function getSavedEvent(handoff: Handoff): ShelfEvent {
	return handoff.events[0] as ShelfEvent;
}

/**
 * Returns `path` as it appears in parsed metadata: on one line, without control characters, and with spaces preserved.
 */
export function sanitizeStoredPath(path: string): string {
	return stripControlCharacters(path).replace(/[\n\t]/g, " ");
}

/** Returns the paths of the handoff's uncommitted changes, without those that the sender withheld. */
export function getUncommittedPaths({ files, withheld }: Handoff): readonly string[] {
	return withheld ? [...new Set(files).difference(new Set(withheld))] : files;
}

/** Returns the paths that the handoff's uncommitted changes or its commits modify. */
export function getChangedPaths(handoff: Handoff): readonly string[] {
	const files = getUncommittedPaths(handoff);
	return handoff.commits ? [...new Set([...files, ...handoff.commits.files])] : files;
}

/** Returns a copy of `handoff` with `event` appended. Writes nothing to a store. */
export function appendEvent(handoff: Handoff, event: ShelfEvent): Handoff {
	return { ...handoff, events: [...handoff.events, event] };
}

/** Matches an id such as `20270104-3fa9c21b`. A match is safe as a file name, in a ref and as a command argument. */
export const HANDOFF_ID_PATTERN = /^\d{8}-[0-9a-f]{8}$/;

/**
 * Formats `timestamp` as the YYYYMMDD prefix of an id, in UTC. The prefix allows filtering by age without file reads.
 */
export function formatIdDate(timestamp: number): string {
	return new Date(timestamp).toISOString().slice(0, 10).replaceAll("-", "");
}

export function createHandoffId(): string {
	return `${formatIdDate(Date.now())}-${crypto.randomUUID().slice(0, 8)}`;
}

/** The format version that this release writes. It reads any version 1.x and preserves unknown fields. */
export const SHELF_FORMAT_VERSION = 1.1;

/** Throws unless `stored` has a `version` of 1.x. The message is a clause that the caller embeds in its own. */
export function assertSupportedVersion(stored: unknown): void {
	const version = (stored as { version?: unknown } | null)?.version;
	if (typeof version !== "number") throw new Error("it has no version");
	if (Math.floor(version) !== 1) throw new UnsupportedVersionError(version);
}

/** The statuses of a handoff. `sent` marks the sender's local copy; only the copy on the remote can be claimed. */
export const HANDOFF_STATUSES = ["waiting", "claimed", "sent", "declined", "done"] as const;
export type HandoffStatus = (typeof HANDOFF_STATUSES)[number];

export interface DerivedStatus {
	readonly status: HandoffStatus;
	/** The event that set `status`. */
	readonly statusEvent: ShelfEvent;
}

/** Computes the status by applying the events in order. `replied`, `continued` and unknown events do not change it. */
export function deriveStatus(handoff: Handoff): DerivedStatus {
	let derived: DerivedStatus = { status: "waiting", statusEvent: getSavedEvent(handoff) };
	let statusBeforeClaim: HandoffStatus = "waiting";
	for (const event of handoff.events) {
		const { type } = event;
		if (type === "done") return { status: "done", statusEvent: event };
		if (type === "claimed") derived = { status: "claimed", statusEvent: event };
		else if (type === "declined") derived = { status: "declined", statusEvent: event };
		else if (type === "sent") derived = { status: handoff.to ? "waiting" : "sent", statusEvent: event };
		else if (type === "released") derived = { status: statusBeforeClaim, statusEvent: event };
		if (type === "sent" || type === "declined") statusBeforeClaim = type === "sent" ? "waiting" : "declined";
	}
	return derived;
}

export function getHandoffStatus(handoff: Handoff): HandoffStatus {
	return deriveStatus(handoff).status;
}

/** Returns the `sent` event of a local copy whose push is not known to have reached the remote. */
export function findUnconfirmedSend(handoff: Handoff): ShelfEvent | undefined {
	const { status, statusEvent } = deriveStatus(handoff);
	return status === "sent" && statusEvent.attempt && getLastEvent(handoff).type !== "confirmed"
		? statusEvent
		: undefined;
}

/** Returns the status to display. Actions treat `unconfirmed` like `sent`, because the push may have arrived. */
export function getDisplayedStatus(handoff: Handoff): HandoffStatus | "unconfirmed" {
	return findUnconfirmedSend(handoff) ? "unconfirmed" : getHandoffStatus(handoff);
}

export function findLastSentEvent({ events }: Handoff): ShelfEvent | undefined {
	return events.findLast(({ type }) => type === "sent");
}

/** Returns the most recent sender: the author, or a holder who forwarded the handoff. */
export function getSender(handoff: Handoff): Person {
	return findLastSentEvent(handoff)?.by ?? handoff.author;
}

/** Returns the e-mail address of the person who must act next, or undefined if the handoff is done or local. */
export function getHolderAddress(handoff: Handoff): string | undefined {
	const { status, statusEvent } = deriveStatus(handoff);
	if (!handoff.to || status === "done") return undefined;
	if (status === "claimed") return statusEvent.by.email;
	return status === "declined" ? getSender(handoff).email : handoff.to;
}

/** Returns the id of the handoff in which the current claimant forwarded the work, if there is one. */
export function findSuccessorId(handoff: Handoff): string | undefined {
	const { status, statusEvent } = deriveStatus(handoff);
	if (status !== "claimed") return undefined;
	return handoff.events.slice(handoff.events.lastIndexOf(statusEvent)).findLast(({ type }) => type === "continued")
		?.next;
}

/** Returns the events that have a `text`, oldest first. */
export function getThreadEvents(handoff: Handoff): ShelfEvent[] {
	return handoff.events.filter(({ text }) => text);
}
