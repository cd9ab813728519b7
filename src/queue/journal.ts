// The journal: a file that stores the held prompts and the dossier of one handoff attempt, so that they survive a
// crash. Its name identifies the owning process, and a lease shows other hosts and containers that it is in use.

import { createHash, randomUUID } from "node:crypto";
import { appendFileSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { checkSync, lockSync } from "proper-lockfile";
import type { RenderedDossier } from "../dossier/compose.ts";
import type { TranscriptImage } from "../transcript/types.ts";
import { getErrorMessage, hasErrorCode } from "../utils/errors.ts";
import { createPrivateDirectory, listDirectory, PRIVATE_FILE_MODE } from "../utils/fs.ts";
import { resolveRealPath } from "../utils/paths.ts";
import { isOwnerRunning, OWNER_ID } from "../utils/process-owner.ts";
import type { HeldPrompt } from "./prompt-queue.ts";

/** A lease expires if it is not renewed for this long. */
export const LEASE_TIMEOUT_MS = 10_000;
const LEASE_RENEWAL_INTERVAL_MS = 2000;

/** Returns the lock options. The lease of `DATA/journal/PROJECT/NAME` is the directory `DATA/leases/NAME`. */
const getLeaseOptions = (journalPath: string) => ({
	lockfilePath: join(journalPath, "../../../leases", basename(journalPath)),
	realpath: false,
	stale: LEASE_TIMEOUT_MS,
});

/** Acquires the journal's lease and renews it until the returned function is called. */
function acquireLease(journalPath: string): () => void {
	const options = getLeaseOptions(journalPath);
	let isCompromised = false;
	createPrivateDirectory(dirname(options.lockfilePath));
	// The lock is compromised if the machine sleeps. The default handler throws, which would terminate Pi.
	const release = lockSync(journalPath, {
		...options,
		update: LEASE_RENEWAL_INTERVAL_MS,
		onCompromised: () => (isCompromised = true),
	});
	return () => (isCompromised ? removeLease(journalPath) : release());
}

function isLeased(journalPath: string): boolean {
	return checkSync(journalPath, getLeaseOptions(journalPath));
}

function removeLease(journalPath: string): void {
	rmSync(getLeaseOptions(journalPath).lockfilePath, { recursive: true, force: true });
}

/** The settings that the new session inherits from the old one. Stored in the journal. */
export interface SessionSetup {
	readonly model?: { readonly provider: string; readonly id: string };
	readonly thinkingLevel: string;
	/** The active tools. */
	readonly tools: readonly string[];
	/** The tools that are active by default but were disabled. */
	readonly toolsOff?: readonly string[];
	/** The session name, if the user chose one. */
	readonly name?: string;
}

/** The steps of a handoff that follow the dossier. Stored in the journal, so that a recovery takes the same steps. */
export interface PendingSteps {
	/** True if the user has yet to review the dossier. */
	readonly edit?: boolean;
	/** The model of the new session, as `PROVIDER/ID`, if the user chose one. */
	readonly model?: string;
	/** Set if the dossier goes to the shelf, under `id`. With `to`, it is also sent. */
	readonly shelf?: { readonly id?: string; readonly to?: string; readonly note?: string };
}

/** The files that a goal mentions. They follow the dossier as one message. */
export interface Attachments {
	readonly paths: readonly string[];
	readonly text: string;
	readonly images: readonly TranscriptImage[];
}

/** A dossier with everything that a session switch needs. Stored in the journal. */
export interface StoredDossier extends Omit<RenderedDossier, "text"> {
	/** Text that the user added in the editor is not redacted. Like a prompt, it reaches the new session as typed. */
	readonly text: string;
	/** What remains to be done with the dossier. If there is nothing, it opens a new session. */
	readonly pending?: PendingSteps;
	readonly attachments?: Attachments;
	/** True if the context size started the handoff. */
	readonly automatic?: boolean;
	readonly id: string;
	/** The file of the session that the dossier was written from. */
	readonly parent: string;
	/** The id of that session's last entry at the time. */
	readonly leaf: string;
	readonly setup: SessionSetup;
}

export type JournalLine =
	/** A session that may contain the prompts. Delivery is read from the session itself, so the two cannot disagree. */
	| { readonly type: "session"; readonly file: string }
	| { readonly type: "held"; readonly prompt: HeldPrompt }
	/** No session will contain the held prompt `id`: another extension's hook consumed it, or the user took it back. */
	| { readonly type: "consumed"; readonly id: string }
	/** The last such line applies. A line without `dossier` withdraws the previous one. */
	| { readonly type: "dossier"; readonly dossier?: StoredDossier };

/** Matches `TIMESTAMP-RANDOM.OWNER_ID.jsonl`, capturing the journal's id and its owner id. */
const FILE_NAME_PATTERN = /^(\d+-\w+)\.(\d+-[\w-]+)\.jsonl$/;
const openJournalPaths = new Set<string>();

function getJournalDirectory(dataDirectory: string, cwd: string): string {
	return join(dataDirectory, "journal", createHash("sha256").update(resolveRealPath(cwd)).digest("hex").slice(0, 16));
}

/** Returns the paths of the journals for the project `cwd`, oldest first. */
export function listJournals(dataDirectory: string, cwd: string): string[] {
	const directory = getJournalDirectory(dataDirectory, cwd);
	return listDirectory(directory)
		.sort()
		.flatMap((name) => (FILE_NAME_PATTERN.test(name) ? join(directory, name) : []));
}

/**
 * Returns true if no running handoff uses the journal. The lease is checked only if the owning process cannot be
 * identified, so a journal can be recovered immediately after a local crash.
 */
export function isJournalIdle(journalPath: string): boolean {
	const ownerId = FILE_NAME_PATTERN.exec(basename(journalPath))?.[2] ?? "";
	if (ownerId === OWNER_ID) return !openJournalPaths.has(journalPath);
	return !(isOwnerRunning(ownerId) ?? isLeased(journalPath));
}

/** A journal that this process owns. The file is created by the first `append`. */
export class Journal {
	readonly path: string;
	#releaseLease: (() => void) | undefined;

	private constructor(path: string) {
		this.path = path;
		openJournalPaths.add(path);
	}

	static create(dataDirectory: string, cwd: string): Journal {
		return new Journal(
			join(getJournalDirectory(dataDirectory, cwd), `${Date.now()}-${randomUUID().slice(0, 8)}.${OWNER_ID}.jsonl`),
		);
	}

	/** Takes ownership of an idle journal by renaming it. Only one process succeeds; the others get undefined. */
	static claim(path: string): Journal | undefined {
		const claimedPath = join(dirname(path), basename(path).replace(FILE_NAME_PATTERN, `$1.${OWNER_ID}.jsonl`));
		if (openJournalPaths.has(claimedPath)) return undefined;
		const journal = new Journal(claimedPath);
		try {
			journal.#ensureLease();
			renameSync(path, claimedPath);
		} catch (error) {
			journal.release();
			if (hasErrorCode(error, "ENOENT")) return undefined;
			throw error;
		}
		if (path !== claimedPath) removeLease(path);
		return journal;
	}

	/** Appends `line`. Held prompts are flushed to disk. */
	append(line: JournalLine): void {
		try {
			createPrivateDirectory(dirname(this.path));
			this.#ensureLease();
			// The newline comes first, so that a line truncated by a full disk cannot corrupt the next one.
			const text = `\n${JSON.stringify({ version: 1, ...line })}`;
			appendFileSync(this.path, text, { mode: PRIVATE_FILE_MODE, flush: line.type === "held" });
		} catch (error) {
			throw new Error(`cannot write the journal in ${dirname(this.path)}: ${getErrorMessage(error).split(",")[0]}`, {
				cause: error,
			});
		}
	}

	/** Gives up ownership and keeps the file for /sh-recover. */
	release(): void {
		openJournalPaths.delete(this.path);
		this.#releaseLease?.();
		this.#releaseLease = undefined;
	}

	#ensureLease(): void {
		this.#releaseLease ??= acquireLease(this.path);
	}

	/** Gives up ownership and deletes the file. */
	remove(): void {
		this.release();
		try {
			rmSync(this.path, { force: true });
		} catch {
			// Harmless: recovery checks a journal against its sessions before it offers anything.
		}
	}
}
