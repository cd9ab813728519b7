// The local shelf, stored as files in the data directory.

import { existsSync, readFileSync, rmSync, statSync } from "node:fs";
import { basename, join, sep } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { RedactedText } from "../redaction/redactor.ts";
import type { StoredRecord } from "../transcript/record-format.ts";
import { releaseSessionCopies } from "../transcript/session-copies.ts";
import { writePrivateFile } from "../utils/atomic-write.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { listDirectory, readIfExists } from "../utils/fs.ts";
import { importModule } from "../utils/lazy-import.ts";
import { DamagedFileError } from "./errors.ts";
import {
	createFieldValidator,
	createFileExclusively,
	readShelfCache,
	readStoredJson,
	recoverFromDamage,
	runShelfWrite,
	writeShelfCache,
} from "./files.ts";
import {
	appendEvent,
	type CodeChanges,
	formatIdDate,
	getHandoffStatus,
	getLastEvent,
	HANDOFF_ID_PATTERN,
	type Handoff,
	MAX_SEND_DURATION_MS,
	type RedactedEvent,
	type RedactedHandoff,
	SHELF_FORMAT_VERSION,
	type ShelfEvent,
} from "./handoff.ts";
import type { Project } from "./identity.ts";
import { createPlaceholderEvent, createPlaceholderHandoff } from "./placeholders.ts";
import { type HandoffListing, type ShelfStore, YIELD_BATCH_SIZE } from "./store.ts";

/** The number of missing or outdated index entries at which `list` rewrites the index. */
const INDEX_REBUILD_THRESHOLD = 500;

/** The age at which a snapshot without a handoff cannot belong to a running save. */
const ABANDONED_SNAPSHOT_AGE_MS = 60 * 60 * 1000;

/** Loaded lazily: the import takes longer than most commands, and at Pi's start there is often nothing to parse. */
let schemaModule: Promise<typeof import("./schema.ts")> | undefined;
function loadSchema() {
	schemaModule ??= importModule(() => import("./schema.ts"));
	return schemaModule;
}

interface LocalStoreOptions {
	/** The project to which a handoff with damaged metadata is assigned. Without it, `get` rejects for that handoff. */
	readonly project?: Project;
	/** Receives a message for each damaged file that a read of one handoff does without. */
	readonly onWarning?: (message: string) => void;
}

/**
 * Stores handoffs in `shelf/`. Each later event is a new file with the next sequence
 * number, so no lock is needed that a crash could leave behind.
 */
export class LocalStore implements ShelfStore {
	readonly #dataDirectory: string;
	readonly #root: string;
	readonly #indexPath: string;
	readonly #launchDirectory: string;
	readonly #options: LocalStoreOptions;

	constructor(dataDirectory: string, options: LocalStoreOptions = {}) {
		this.#options = options;
		this.#dataDirectory = dataDirectory;
		this.#root = join(dataDirectory, "shelf") + sep;
		this.#indexPath = `${this.#root}index.json`;
		this.#launchDirectory = join(dataDirectory, "taken");
	}

	getDocumentPath(id: string): string {
		return `${this.#root}documents${sep}${id}.md`;
	}

	/** Returns the path of the copy of the document that `take --in` passes to an agent. */
	getLaunchDocumentPath(id: string): string {
		return join(this.#launchDirectory, `${id}.md`);
	}

	/** Returns the directory with the code that the handoff had when it was saved. */
	getSnapshotDirectory(id: string): string {
		return `${this.#root}snapshots${sep}${id}`;
	}

	#deleteSnapshot(id: string): void {
		const path = this.getSnapshotDirectory(id);
		runShelfWrite(path, () => rmSync(path, { recursive: true, force: true }));
	}

	/** Deletes the snapshots of saves that were killed before they stored a document. They may contain secrets. */
	deleteAbandonedSnapshots(): void {
		const documentNames = new Set(listDirectory(`${this.#root}documents`));
		for (const id of listDirectory(`${this.#root}snapshots`)) {
			if (documentNames.has(`${id}.md`) || !HANDOFF_ID_PATTERN.test(id)) continue;
			const stats = statSync(this.getSnapshotDirectory(id), { throwIfNoEntry: false });
			if (stats && stats.mtimeMs < Date.now() - ABANDONED_SNAPSHOT_AGE_MS) this.#deleteSnapshot(id);
		}
	}

	#getCodePath(id: string, kind: keyof CodeChanges | "applied"): string {
		return `${this.#root}patches${sep}${id}.${kind}`;
	}

	#getJsonPath(subdirectory: "handoffs" | "events" | "records" | "secrets" | "replies", name: string): string {
		return `${this.#root}${subdirectory}${sep}${name}.json`;
	}

	/** Returns the names of the files in `subdirectory`, as `#getJsonPath` takes them. */
	#listJsonNames(subdirectory: "handoffs" | "events"): string[] {
		return listDirectory(this.#root + subdirectory).map((name) => name.slice(0, -".json".length));
	}

	async #readSavedHandoff(id: string): Promise<Handoff | undefined> {
		const { parseHandoff } = await loadSchema();
		const handoff = readStoredJson(this.#getJsonPath("handoffs", id), parseHandoff);
		// The file name overrides the stored id, because event files are named after it.
		return handoff && (handoff.id === id ? handoff : { ...handoff, id });
	}

	/**
	 * Appends the consecutive event files that follow the handoff's last event. `mayExist` avoids needless reads. A
	 * damaged file gets a placeholder, and is reported to `onDamage`.
	 */
	async #loadLaterEvents(
		handoff: Handoff,
		mayExist: (eventName: string) => boolean,
		onDamage?: (message: string) => void,
	): Promise<Handoff> {
		const { id } = handoff;
		for (let current = handoff; ;) {
			const name = `${id}.${current.events.length}`;
			if (!mayExist(name)) return current;
			const { parseEventFile } = await loadSchema();
			const event = recoverFromDamage(
				() => readStoredJson(this.#getJsonPath("events", name), parseEventFile),
				({ message }) => {
					onDamage?.(`${message} That event may have claimed or closed handoff ${id}. To check: pi-handoff show ${id}`);
					return createPlaceholderEvent(current);
				},
			);
			if (!event) return current;
			current = appendEvent(current, event);
		}
	}

	/**
	 * Reads the index, a cache of the files in `handoffs/` and `events/`. Opening those individually would
	 * dominate the time of a long listing. A corrupt index counts as empty.
	 */
	#readIndex(): Map<string, Handoff> {
		try {
			const handoffs =
				readStoredJson(this.#indexPath, createFieldValidator<{ handoffs: Handoff[] }>("handoffs"))?.handoffs ?? [];
			const validHandoffs = handoffs.filter(
				({ author, project, files, events }) => author && project.keys && files && events[0],
			);
			return new Map(validHandoffs.map((handoff) => [handoff.id, handoff]));
		} catch {
			return new Map();
		}
	}

	#writeIndex(handoffs: readonly Handoff[]): void {
		// A failed send removes its `sent` event, so a handoff whose send may still fail must not be indexed.
		const isSendInProgress = ({ type, at }: ShelfEvent) =>
			type === "sent" && Date.parse(at) > Date.now() - MAX_SEND_DURATION_MS;
		writeShelfCache(this.#indexPath, {
			handoffs: handoffs.filter((handoff) => !isSendInProgress(getLastEvent(handoff))),
		});
	}

	/** Lists the handoffs. With `sinceTimestamp`, those saved before that UTC day are skipped without being read. */
	async list(sinceTimestamp?: number): Promise<HandoffListing> {
		const firstDay = formatIdDate(sinceTimestamp ?? 0);
		const handoffIndex = sinceTimestamp === undefined ? this.#readIndex() : undefined;
		const eventNames = new Set(this.#listJsonNames("events"));
		const isListed = (eventName: string) => eventNames.has(eventName);
		const listing: HandoffListing = { handoffs: [], problems: [] };
		const warningsById = new Map<string, string>();
		let indexMissCount = 0;
		for (const id of this.#listJsonNames("handoffs")) {
			if (id < firstDay || !HANDOFF_ID_PATTERN.test(id)) continue;
			const indexedHandoff = handoffIndex?.get(id);
			// Most handoffs have no new event, and need no asynchronous step.
			if (indexedHandoff && !isListed(`${id}.${indexedHandoff.events.length}`)) {
				listing.handoffs.push(indexedHandoff);
				continue;
			}
			if (++indexMissCount % YIELD_BATCH_SIZE === 0) await setImmediate();
			try {
				const stored = indexedHandoff ?? (await this.#readSavedHandoff(id));
				if (!stored) continue;
				const handoff = await this.#loadLaterEvents(stored, isListed, (message) => warningsById.set(id, message));
				listing.handoffs.push(handoff);
				const warning = warningsById.get(id);
				if (warning && getHandoffStatus(handoff) !== "done") listing.problems.push(warning);
			} catch (error) {
				const hasDocument = error instanceof DamagedFileError && existsSync(this.getDocumentPath(id));
				listing.problems.push(
					getErrorMessage(error) + (hasDocument ? ` To read its document: pi-handoff show ${id}` : ""),
				);
			}
		}
		if (handoffIndex && indexMissCount >= INDEX_REBUILD_THRESHOLD)
			this.#writeIndex(listing.handoffs.filter(({ id }) => !warningsById.has(id)));
		return listing;
	}

	/**
	 * Returns the other handoffs from the last session of `handoff` that have had no event since they were saved. It is
	 * faster than `list`, because it validates only the files that name that session. It skips an unreadable file.
	 */
	async listUntouchedSaves({ id: ownId, sessions }: Handoff): Promise<Handoff[]> {
		const sessionName = sessions.at(-1);
		const handoffIndex = this.#readIndex();
		const eventNames = new Set(this.#listJsonNames("events"));
		const readIfSameSession = async (id: string): Promise<Handoff | undefined> =>
			readFileSync(this.#getJsonPath("handoffs", id)).includes(JSON.stringify(sessionName))
				? this.#readSavedHandoff(id)
				: undefined;
		const saves: Handoff[] = [];
		for (const id of sessionName ? this.#listJsonNames("handoffs") : []) {
			if (id === ownId || eventNames.has(`${id}.1`) || !HANDOFF_ID_PATTERN.test(id)) continue;
			const save = handoffIndex.get(id) ?? (await readIfSameSession(id).catch(() => undefined));
			if (save?.events.length === 1 && save.sessions.at(-1) === sessionName) saves.push(save);
		}
		return saves;
	}

	async get(id: string): Promise<Handoff | undefined> {
		const { project, onWarning } = this.#options;
		const handoff = await this.#readSavedHandoff(id).catch((error) => {
			const documentStats = statSync(this.getDocumentPath(id), { throwIfNoEntry: false });
			if (!(error instanceof DamagedFileError) || !project || !documentStats) throw error;
			onWarning?.(`${error.message} The title of handoff ${id} is lost, and it may belong to another project.`);
			return createPlaceholderHandoff(id, project, documentStats.mtime);
		});
		return handoff && this.#loadLaterEvents(handoff, () => true, onWarning);
	}

	async readDocuments(handoffs: readonly Handoff[]): Promise<Map<string, string>> {
		const documents = new Map<string, string>();
		for (const { id } of handoffs) {
			const document = readIfExists(() => readFileSync(this.getDocumentPath(id), "utf8"));
			if (document !== undefined) documents.set(id, document);
		}
		return documents;
	}

	async readPatch({ id }: Handoff): Promise<Buffer | undefined> {
		return readIfExists(() => readFileSync(this.#getCodePath(id, "patch")));
	}

	/** Saves a teammate's patch or bundle, so that the user can inspect or apply it manually. Returns its path. */
	saveCode(id: string, kind: keyof CodeChanges, bytes: Buffer): string {
		const path = this.#getCodePath(id, kind);
		runShelfWrite(path, () => writePrivateFile(path, bytes));
		return path;
	}

	/** Records that the handoff's code was applied on this machine. */
	markApplied(id: string): void {
		createFileExclusively(this.#getCodePath(id, "applied"), "");
	}

	wasApplied(id: string): boolean {
		return existsSync(this.#getCodePath(id, "applied"));
	}

	/** Overwrites the title, the document and the record. Use it only for a handoff that has not been sent. */
	async replaceContents(id: string, title: RedactedText, document: RedactedText, record: StoredRecord): Promise<void> {
		writePrivateFile(this.getDocumentPath(id), document);
		writePrivateFile(this.#getJsonPath("records", id), JSON.stringify(record));
		writePrivateFile(
			this.#getJsonPath("handoffs", id),
			JSON.stringify({ ...(await this.#readSavedHandoff(id)), title }),
		);
		rmSync(this.#indexPath, { force: true });
	}

	/** Stores a new handoff. `record` exists only for the user's own sessions, and is never sent to a remote. */
	async put(handoff: RedactedHandoff, document: RedactedText, patch?: Buffer, record?: StoredRecord): Promise<void> {
		const { id } = handoff;
		if (!createFileExclusively(this.getDocumentPath(id), document))
			throw new Error(`Handoff ${id} is already on the shelf.`);
		if (patch) this.saveCode(id, "patch", patch);
		if (record) createFileExclusively(this.#getJsonPath("records", id), JSON.stringify(record));
		// Written last, because this file makes the handoff visible to readers.
		createFileExclusively(this.#getJsonPath("handoffs", id), JSON.stringify(handoff));
	}

	hasRecord(id: string): boolean {
		return existsSync(this.#getJsonPath("records", id));
	}

	/** Returns undefined if the handoff has no record. Throws a DamagedFileError if it is damaged. */
	readRecord(id: string): StoredRecord | undefined {
		const parseRecord = createFieldValidator<StoredRecord>("words", "rules", "chain", "start");
		return readStoredJson(this.#getJsonPath("records", id), parseRecord);
	}

	/** Like `readRecord`, but returns undefined for a damaged record, with a warning. */
	readRecordIfIntact(id: string): StoredRecord | undefined {
		const consequence = `Handoff ${id} is read as a plain document, without its history and permissions.`;
		return this.readOrWarn(() => this.readRecord(id), consequence);
	}

	/** Returns the result of `read`. If a file is damaged, warns with the sentence `consequence` and returns undefined. */
	readOrWarn<Result>(read: () => Result, consequence: string): Result | undefined {
		return recoverFromDamage(read, ({ message }) => void this.#options.onWarning?.(`${message} ${consequence}`));
	}

	/** Saves the fingerprints of the secrets known at the save, so that they are also detected in a patch or a reply. */
	saveSecretFingerprints(id: string, fingerprints: readonly string[]): void {
		if (fingerprints.length > 0)
			createFileExclusively(this.#getJsonPath("secrets", id), JSON.stringify({ version: 1, fingerprints }));
	}

	readSecretFingerprints(id: string): string[] {
		return (
			readStoredJson(this.#getJsonPath("secrets", id), createFieldValidator<{ fingerprints: string[] }>("fingerprints"))
				?.fingerprints ?? []
		);
	}

	async append({ id, events }: Handoff, event: RedactedEvent): Promise<boolean> {
		const path = this.#getJsonPath("events", `${id}.${events.length}`);
		if (!createFileExclusively(path, JSON.stringify({ version: SHELF_FORMAT_VERSION, event }))) return false;
		if (existsSync(this.#getJsonPath("handoffs", id))) return true;
		// The sequence number was free only because the handoff and its events have been deleted.
		rmSync(path, { force: true });
		return false;
	}

	/**
	 * Records that the reply with `digest` is about to be pushed to the thread of `handoff`. Returns the number of events
	 * that the thread had at the first such attempt, which is still recorded if that one was never confirmed.
	 */
	beginReply({ id, events }: Handoff, digest: string): number {
		const path = this.#getJsonPath("replies", `${id}.${digest}`);
		createFileExclusively(path, JSON.stringify({ version: 1, eventCount: events.length }));
		return readShelfCache<{ eventCount: number }>(path, "eventCount")?.eventCount ?? events.length;
	}

	confirmReply({ id }: Handoff, digest: string): void {
		rmSync(this.#getJsonPath("replies", `${id}.${digest}`), { force: true });
	}

	/** Deletes the last event. Use it only to roll back an event that this process added for an action that failed. */
	removeLastEvent({ id, events }: Handoff): void {
		rmSync(this.#getJsonPath("events", `${id}.${events.length - 1}`), { force: true });
	}

	/** Returns the ids of the handoffs that have a snapshot or a launch document. */
	listIdsWithWorkingFiles(): Set<string> {
		const names = [...listDirectory(`${this.#root}snapshots`), ...listDirectory(this.#launchDirectory)];
		return new Set(names.map((name) => basename(name, ".md")));
	}

	/** Deletes the files that only an open handoff needs: its launch document, session copies and snapshot. */
	deleteWorkingFiles(id: string): void {
		rmSync(this.getLaunchDocumentPath(id), { force: true });
		releaseSessionCopies(this.#dataDirectory, id);
		this.#deleteSnapshot(id);
	}

	/** Deletes all files of a handoff. If the process is killed, the next `purgeDeleted` completes the deletion. */
	delete(id: string): void {
		createFileExclusively(`${this.#root}deleting${sep}${id}`, "");
		this.purgeDeleted();
	}

	/** Deletes the files of each handoff that has a marker in `deleting/`, and then the marker. */
	purgeDeleted(): void {
		const markerDirectory = `${this.#root}deleting`;
		const deleteFile = (path: string): void => runShelfWrite(path, () => rmSync(path, { force: true }));
		for (const id of listDirectory(markerDirectory).filter((name) => HANDOFF_ID_PATTERN.test(name))) {
			// `handoffs` must come first: its file makes the handoff visible to readers, and `append` checks for it.
			const directories = ["handoffs", "events", "documents", "records", "secrets", "patches", "replies"];
			for (const directory of [...directories.map((name) => this.#root + name), this.#launchDirectory])
				for (const name of listDirectory(directory)) if (name.startsWith(`${id}.`)) deleteFile(join(directory, name));
			this.deleteWorkingFiles(id);
			const handoffIndex = this.#readIndex();
			if (handoffIndex.delete(id)) this.#writeIndex([...handoffIndex.values()]);
			deleteFile(join(markerDirectory, id));
		}
	}
}
