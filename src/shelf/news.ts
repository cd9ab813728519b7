// Tracks team activity that concerns the current user: claimed paths, unseen events (news), and edits to sent files.

import { rmSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { hasErrorCode } from "../utils/errors.ts";
import { listDirectory, tryLstat } from "../utils/fs.ts";
import { formatPreview } from "../utils/text.ts";
import { involvesCurrentUser, isCurrentUser, type ShelfContext } from "./context.ts";
import { readShelfCache, writeShelfCache } from "./files.ts";
import { formatFileList } from "./format.ts";
import {
	deriveStatus,
	findSuccessorId,
	getChangedPaths,
	getHandoffStatus,
	getHolderAddress,
	HANDOFF_ID_PATTERN,
	type Handoff,
	RECENT_HANDOFF_AGE_MS,
	type ShelfEvent,
} from "./handoff.ts";
import { formatPerson, isSameProject } from "./identity.ts";
import { sortNewestFirst } from "./query.ts";

/**
 * Returns the current project's team handoffs that claim their changed paths. A claim lasts from the send until the
 * handoff is declined or done, or has a successor, which takes over the claim.
 */
export function filterPathClaimingHandoffs({ project }: ShelfContext, handoffs: readonly Handoff[]): Handoff[] {
	return handoffs.filter(
		(handoff) =>
			handoff.to &&
			["waiting", "claimed"].includes(getHandoffStatus(handoff)) &&
			!findSuccessorId(handoff) &&
			isSameProject(handoff.project, project),
	);
}

/** Maps each path, relative to the repository root, to the newest handoff through which another user holds it. */
export function getPathsHeldByOthers(context: ShelfContext, handoffs: readonly Handoff[]): Map<string, Handoff> {
	const heldByOthers = filterPathClaimingHandoffs(context, handoffs).filter(
		(handoff) => !isCurrentUser(context, getHolderAddress(handoff)),
	);
	const oldestFirst = sortNewestFirst(heldByOthers).reverse();
	return new Map(oldestFirst.flatMap((handoff) => getChangedPaths(handoff).map((path) => [path, handoff] as const)));
}

/** Returns the warning that `path` is held through `handoff`. */
export function describePathClaim(path: string, handoff: Handoff): string {
	const { status, statusEvent } = deriveStatus(handoff);
	const holder = status === "claimed" ? `${formatPerson(statusEvent.by)}, who took` : `${handoff.to}, who was sent`;
	return `${formatPreview(path, 200)} is held by ${holder} handoff ${handoff.id} ("${formatPreview(handoff.title, 60)}").`;
}

export interface NewsItem {
	readonly handoff: Handoff;
	readonly event: ShelfEvent;
}

/** The event types that are reported as news, with their wording. */
const EVENT_DESCRIPTIONS = new Map([
	["claimed", "took it"],
	["released", "put it back"],
	["replied", "replied"],
	["declined", "declined it"],
	["done", "marked it done"],
	["sent", "passed it on"],
	["continued", "passed it on"],
]);

const getSeenFilePath = (dataDirectory: string) => join(dataDirectory, "shelf", "seen.json");

/**
 * Reads the number of events already shown to the user, by handoff id. A corrupt file counts as empty, so news is
 * repeated and never lost.
 */
function readSeenCounts(dataDirectory: string): Record<string, number> {
	return readShelfCache<{ events: Record<string, number> }>(getSeenFilePath(dataDirectory), "events")?.events ?? {};
}

/** Records all current events of `handoffs` as shown to the user. */
export function markEventsSeen(dataDirectory: string, handoffs: readonly Handoff[]): void {
	if (handoffs.length === 0) return;
	const seenCounts = readSeenCounts(dataDirectory);
	for (const { id, events } of handoffs) seenCounts[id] = Math.max(seenCounts[id] ?? 0, events.length);
	writeShelfCache(getSeenFilePath(dataDirectory), { events: seenCounts });
}

/**
 * Returns other users' unseen events since the current user became involved in each handoff, newest first. A send to
 * the current user is excluded, because that handoff is listed as waiting.
 */
function findUnseenNews(context: ShelfContext, handoffs: readonly Handoff[]): NewsItem[] {
	const seenCounts = readSeenCounts(context.dataDirectory);
	const involvesSelf = (event: ShelfEvent) => involvesCurrentUser(context, event);
	return handoffs
		.filter(({ to, project }) => to && isSameProject(project, context.project))
		.flatMap((handoff) => {
			const firstInvolvedIndex = handoff.events.findIndex(involvesSelf);
			const unseenEvents =
				firstInvolvedIndex < 0 ? [] : handoff.events.slice(Math.max(firstInvolvedIndex, seenCounts[handoff.id] ?? 0));
			return unseenEvents
				.filter((event) => EVENT_DESCRIPTIONS.has(event.type) && !involvesSelf(event))
				.map((event) => ({ handoff, event }));
		})
		.sort((a, b) => Date.parse(b.event.at) - Date.parse(a.event.at));
}

/** Returns the unseen news and marks it as seen. */
export function consumeNews(context: ShelfContext, handoffs: readonly Handoff[]): NewsItem[] {
	const news = findUnseenNews(context, handoffs);
	markEventsSeen(
		context.dataDirectory,
		news.map(({ handoff }) => handoff),
	);
	return news;
}

function describeNewsEvent({ type, to, by }: ShelfEvent): string {
	return `${formatPreview(by.name, 40)} ${EVENT_DESCRIPTIONS.get(type)}${to ? ` to ${to}` : ""}`;
}

/** Formats one line per handoff, with the newest event text truncated to `maxTextLength`. */
export function describeNews(news: readonly NewsItem[], maxTextLength: number): string[] {
	return [...Map.groupBy(news, ({ handoff }) => handoff)].map(([{ id, title }, items]) => {
		const events = items.map(({ event }) => event).reverse();
		const quotedEvent = events.findLast(({ text }) => text);
		const descriptions = [...Map.groupBy(events, describeNewsEvent)].map(([description, similarEvents]) =>
			quotedEvent?.text && similarEvents.includes(quotedEvent)
				? `${description}: "${formatPreview(quotedEvent.text, maxTextLength)}"`
				: description,
		);
		return `${formatPreview(title, 50)} (${id}): ${descriptions.join(", ")}`;
	});
}

/** Formats the unseen news for a model. Does not mark it as seen, because the user has not read it. */
export function formatNewsForModel(context: ShelfContext, handoffs: readonly Handoff[]): string[] {
	return describeNews(findUnseenNews(context, handoffs), 200).map((line) => `News, as information: ${line}`);
}

/** The state of a handoff's uncommitted files when it was sent. Stored in `shelf/sent/ID.json`. */
export interface SentFilesSnapshot {
	readonly version: 1;
	readonly id: string;
	readonly to: string | undefined;
	/** The time of the send, in milliseconds since the epoch. */
	readonly at: number;
	readonly root: string;
	/** Each path, relative to `root`, with its result from `getSentFileSignature`. */
	readonly stamps: readonly (readonly [file: string, signature: string])[];
}

const getSentFilesDirectory = (dataDirectory: string) => join(dataDirectory, "shelf", "sent");
const getSentFilesPath = (dataDirectory: string, id: string) =>
	join(getSentFilesDirectory(dataDirectory), `${id}.json`);

/** Returns the file's size and modification time as one string, or "absent" if it does not exist. */
export function getSentFileSignature(root: string, file: string): string {
	const stats = tryLstat(root, file);
	return stats ? `${stats.size} ${stats.mtimeMs}` : "absent";
}

/** Saves the signatures of the handoff's uncommitted files, so that later edits can be detected. */
export function saveSentFilesSnapshot(dataDirectory: string, root: string, { id, to, files }: Handoff): void {
	if (files.length === 0) return;
	const signatures = files.map((file) => [file, getSentFileSignature(root, file)] as const);
	const snapshot: SentFilesSnapshot = { version: 1, id, to, at: Date.now(), root, stamps: signatures };
	writeShelfCache(getSentFilesPath(dataDirectory, id), snapshot);
}

export function deleteSentFilesSnapshot(dataDirectory: string, id: string): void {
	rmSync(getSentFilesPath(dataDirectory, id), { force: true });
}

/** Loads the snapshots of the working tree at `root`. Deletes any snapshot older than RECENT_HANDOFF_AGE_MS. */
export function loadSentFilesSnapshots(dataDirectory: string, root: string): SentFilesSnapshot[] {
	return listDirectory(getSentFilesDirectory(dataDirectory)).flatMap((name) => {
		const id = name.slice(0, -".json".length);
		const snapshot =
			HANDOFF_ID_PATTERN.test(id) && readShelfCache<SentFilesSnapshot>(getSentFilesPath(dataDirectory, id), "stamps");
		if (!snapshot) return [];
		if (snapshot.at > Date.now() - RECENT_HANDOFF_AGE_MS) return snapshot.root === root ? [snapshot] : [];
		deleteSentFilesSnapshot(dataDirectory, id);
		return [];
	});
}

/** Returns the paths whose current signature differs from the snapshot's. */
export function findFilesEditedSinceSend({ root, stamps }: SentFilesSnapshot): string[] {
	return stamps.filter(([file, signature]) => getSentFileSignature(root, file) !== signature).map(([file]) => file);
}

/** Deletes the snapshot and returns the warning. Returns undefined if another session deleted it first. */
export function consumeEditWarning(
	dataDirectory: string,
	{ id, to }: SentFilesSnapshot,
	editedFiles: readonly string[],
): string | undefined {
	try {
		unlinkSync(getSentFilesPath(dataDirectory, id));
	} catch (error) {
		if (hasErrorCode(error, "ENOENT")) return undefined;
		throw error;
	}
	return `${formatFileList(editedFiles)} changed after you sent handoff ${id} to ${to}, who does not have these edits.`;
}

/** Deletes the snapshots of handoffs that are declined or done, because no recipient depends on their files. */
export function deleteSettledSnapshots(dataDirectory: string, root: string, handoffs: readonly Handoff[]): void {
	const watchedIds = new Set(loadSentFilesSnapshots(dataDirectory, root).map(({ id }) => id));
	const settledHandoffs = handoffs.filter(
		(handoff) => watchedIds.has(handoff.id) && ["declined", "done"].includes(getHandoffStatus(handoff)),
	);
	for (const { id } of settledHandoffs) deleteSentFilesSnapshot(dataDirectory, id);
}
