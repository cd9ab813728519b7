// The interface that the local and git stores implement, and the optimistic-concurrency operations built on it.

import { setTimeout as sleep } from "node:timers/promises";
import type { RedactedText } from "../redaction/redactor.ts";
import { ConflictError, NotFoundError } from "./errors.ts";
import { describeEvent } from "./format.ts";
import {
	appendEvent,
	deriveStatus,
	findUnconfirmedSend,
	getHandoffStatus,
	type Handoff,
	type HandoffStatus,
	type RedactedEvent,
	type RedactedHandoff,
	type ShelfEvent,
} from "./handoff.ts";
import { hasUnknownStatus } from "./placeholders.ts";

export interface HandoffListing {
	readonly handoffs: Handoff[];
	/** One error message for each handoff or store that could not be read. */
	readonly problems: string[];
}

/** Stores handoffs in a directory or on a git remote. Callers must validate ids with HANDOFF_ID_PATTERN. */
export interface ShelfStore {
	/** Lists all handoffs. A corrupt one is reported in `problems` and does not affect the others. */
	list(): Promise<HandoffListing>;
	/** Resolves to undefined if `id` does not exist. Rejects if the handoff is corrupt. */
	get(id: string): Promise<Handoff | undefined>;
	/** Reads documents, keyed by id. `handoffs` must come from this store. Omits missing and oversized documents. */
	readDocuments(handoffs: readonly Handoff[]): Promise<Map<string, string>>;
	readPatch(handoff: Handoff): Promise<Buffer | undefined>;
	/** Stores a new handoff atomically. Rejects if its id already exists. */
	put(handoff: RedactedHandoff, document: RedactedText, patch?: Buffer): Promise<void>;
	/** Appends `event` by compare-and-swap. Resolves to false if another event was added since `handoff` was read. */
	append(handoff: Handoff, event: RedactedEvent): Promise<boolean>;
}

/** The user and the interface that are recorded in an event. */
export type Actor = Pick<ShelfEvent, "by" | "via">;

/** The number of handoffs to parse before yielding to the event loop, which keeps Pi's terminal responsive. */
export const YIELD_BATCH_SIZE = 250;

/** An attempt fails only if another writer succeeded, so this limit is far above any team's concurrency. */
const MAX_APPEND_ATTEMPTS = 200;
/** The maximum delay before a retry, as a multiple of the failed attempt's duration. */
const MAX_BACKOFF_FACTOR = 16;

/** Creates an event with the current time. */
export function createShelfEvent(type: ShelfEvent["type"], { by, via }: Actor): RedactedEvent {
	return { type, by, via, at: new Date().toISOString() };
}

/** Reads one handoff's document. Rejects if it is missing, too large or blank. */
export async function readHandoffDocument(store: ShelfStore, handoff: Handoff): Promise<string> {
	const document = (await store.readDocuments([handoff])).get(handoff.id);
	if (document === undefined) throw new Error(`The document of handoff ${handoff.id} is missing or too large.`);
	if (!document.trim()) throw new Error(`The document of handoff ${handoff.id} is empty.`);
	return document;
}

/** Creates a ConflictError that describes the event which set the handoff's current status. */
export function createStatusConflict(handoff: Handoff): ConflictError {
	const { status, statusEvent } = deriveStatus(handoff);
	const details = { handoffId: handoff.id };
	if (status === "done")
		return new ConflictError(`Handoff ${handoff.id} is closed: it was ${describeEvent(statusEvent)}.`, details);
	if (findUnconfirmedSend(handoff))
		return new ConflictError(
			`The send of handoff ${handoff.id} to ${statusEvent.to} is not confirmed yet. To check: pi-handoff show ${handoff.id}`,
			details,
		);
	const remedy = status === "claimed" ? ` To release it: pi-handoff release ${handoff.id}` : "";
	return new ConflictError(`Handoff ${handoff.id} was already ${describeEvent(statusEvent)}.${remedy}`, details);
}

/** Throws a ConflictError unless the handoff has one of `allowedStatuses`. */
export function assertStatus(handoff: Handoff, ...allowedStatuses: HandoffStatus[]): void {
	if (!allowedStatuses.includes(getHandoffStatus(handoff))) throw createStatusConflict(handoff);
}

export function assertTakeable(handoff: Handoff): void {
	if (!hasUnknownStatus(handoff)) assertStatus(handoff, "waiting", "declined");
}

/**
 * Appends `event` and resolves to the updated handoff. After a concurrent write, it rereads the handoff and retries
 * with randomized backoff. `validate` runs before each attempt, and throws if the current state forbids the event. If
 * the status event has changed since `snapshot`, only a reply is retried: any other event would apply to a state that
 * the user has not seen, and is rejected with a ConflictError. If `isRedundant` accepts the current state, that is
 * the result, and nothing is appended.
 */
export async function commitEvent(
	store: Pick<ShelfStore, "get" | "append">,
	snapshot: Handoff,
	event: RedactedEvent,
	validate: (handoff: Handoff) => void,
	isRedundant?: (handoff: Handoff) => boolean,
): Promise<Handoff> {
	const getStatusEventIndex = (handoff: Handoff) => handoff.events.lastIndexOf(deriveStatus(handoff).statusEvent);
	let handoff: Handoff | undefined = snapshot;
	for (let attempt = 0; attempt < MAX_APPEND_ATTEMPTS; attempt++) {
		const startedAt = performance.now();
		if (attempt > 0) handoff = await store.get(snapshot.id);
		if (!handoff) throw new NotFoundError(`Handoff ${snapshot.id} has been deleted.`, { query: snapshot.id });
		if (isRedundant?.(handoff)) return handoff;
		validate(handoff);
		if (event.type !== "replied" && getStatusEventIndex(handoff) !== getStatusEventIndex(snapshot)) break;
		if (await store.append(handoff, event)) return appendEvent(handoff, event);
		await sleep(Math.random() * Math.min(2 ** attempt - 1, MAX_BACKOFF_FACTOR) * (performance.now() - startedAt));
	}
	throw new ConflictError(
		`Handoff ${snapshot.id} changed while it was being ${event.type}. Check its status, and try again.`,
		{ handoffId: snapshot.id },
	);
}

/** Appends the claim `event`. Exactly one concurrent claim succeeds; the others reject with the claimant's name. */
export function claimHandoff(store: ShelfStore, handoff: Handoff, event: RedactedEvent): Promise<Handoff> {
	return commitEvent(store, handoff, event, assertTakeable);
}

/** Releases a claimed or sent handoff. An unclaimed one, even if released concurrently, is returned unchanged. */
export async function releaseClaim(store: ShelfStore, handoff: Handoff, actor: Actor): Promise<Handoff> {
	const isUnclaimed = (current: Handoff) => ["waiting", "declined"].includes(getHandoffStatus(current));
	if (isUnclaimed(handoff)) return handoff;
	const validate = (current: Handoff) => assertStatus(current, "claimed", "sent");
	return commitEvent(store, handoff, createShelfEvent("released", actor), validate).catch(async (error) => {
		const current = error instanceof ConflictError && (await store.get(handoff.id));
		if (current && isUnclaimed(current)) return current;
		throw error;
	});
}
