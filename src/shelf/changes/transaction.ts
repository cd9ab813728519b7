// Moves staged code into a checkout, completely or not at all. Files are only renamed, which needs no disk space and
// runs no filter. A journal in the git directory lets another process roll the move back after a kill.

import {
	existsSync,
	lstatSync,
	mkdirSync,
	readFileSync,
	renameSync,
	rmdirSync,
	rmSync,
	type Stats,
	writeFileSync,
} from "node:fs";
import { join, posix } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type CheckoutPaths, readHead } from "../../git/checkout.ts";
import { queryGit, runGit } from "../../git/exec.ts";
import { writePrivateFile } from "../../utils/atomic-write.ts";
import { hasErrorCode } from "../../utils/errors.ts";
import { listDirectory, readIfExists, tryLstat } from "../../utils/fs.ts";
import { isOwnerRunning, OWNER_ID } from "../../utils/process-owner.ts";
import { formatPreview } from "../../utils/text.ts";
import { createFieldValidator, readStoredJson } from "../files.ts";
import { formatFileList } from "../format.ts";
import { decodeLatin1AsUtf8 } from "./review.ts";

/** The code does not fit the checkout, so a retry would not help. The message is a clause that gives the reason. */
export class CodeRejectedError extends Error {
	override readonly name = "CodeRejectedError";
}

/** Disables git hooks. A hook can be a tracked file, which the incoming code may have modified. */
export const DISABLE_HOOKS_ARGS = ["-c", "core.hooksPath=/dev/null"];

/** The changes that a transaction makes. It is stored as the journal. Paths are latin1: one character per byte. */
export interface CheckoutUpdate {
	/** The tracked files that are deleted or replaced. */
	readonly removedFiles: readonly string[];
	/** The staged files, each with the result of `fingerprintPath`. */
	readonly addedFiles: readonly (readonly [path: string, fingerprint: string])[];
	/** The directories to create, parents first. */
	readonly addedDirectories: readonly string[];
	readonly branch?: { readonly name: string; readonly commit: string; readonly isNew: boolean };
	/** The hash of HEAD before the transaction. Undefined before the first commit. */
	readonly baseCommit?: string;
	/** Set if HEAD switches to `branch`. It has no `branch` if HEAD was detached. */
	readonly previousHead?: { readonly branch?: string };
}

export const EMPTY_UPDATE: CheckoutUpdate = { removedFiles: [], addedFiles: [], addedDirectories: [] };

/** Joins `directory` and the latin1 `path` as bytes, because a file name need not be UTF-8. */
export function joinPathBytes(directory: string, path: string): Buffer {
	return Buffer.concat([Buffer.from(`${directory}/`), Buffer.from(path, "latin1")]);
}

/** Returns the `lstat` of `path`, or undefined if it does not exist. */
export function statPath(path: Buffer | string): Stats | undefined {
	try {
		return lstatSync(path, { throwIfNoEntry: false });
	} catch (error) {
		if (hasErrorCode(error, "ENOTDIR")) return undefined;
		throw error;
	}
}

/** Returns a value that a write changes and a rename preserves, or undefined if `path` does not exist. */
export function fingerprintPath(path: Buffer | string): string | undefined {
	const stats = statPath(path);
	return stats && `${stats.size} ${stats.mtimeMs}`;
}

/** Returns the ancestors of the relative `path`, innermost first. */
export function listParentDirectories(path: string): string[] {
	const parent = posix.dirname(path);
	return parent === "." ? [] : [parent, ...listParentDirectories(parent)];
}

const DIRECTORY_PREFIX = "pi-handoff-take.";
const LOCK_ATTEMPTS = 20;
const LOCK_RETRY_DELAY_MS = 50;

/** The files of one attempt to take a handoff's code. It ends with `commit` or `rollBack`. */
export class CheckoutTransaction {
	/** The temporary working tree in which the result is prepared. */
	readonly stagingRoot: string;
	/** The index that replaces the checkout's own if HEAD switches. */
	readonly stagedIndexPath: string;
	readonly checkout: CheckoutPaths;
	readonly #directory: string;
	/** Has the staged and the removed files. A rename needs it to be on the working tree's file system. */
	readonly #filesDirectory: string;
	readonly #journalPath: string;
	readonly #lockPath: string;
	readonly #lockText: string;

	constructor(checkout: CheckoutPaths, handoffId: string, ownerId = OWNER_ID) {
		const { root, gitDirectory, indexPath } = checkout;
		const name = `${DIRECTORY_PREFIX}${handoffId}.${ownerId}`;
		this.checkout = checkout;
		this.#directory = join(gitDirectory, name);
		const isSameDevice = lstatSync(`${root}/.`).dev === lstatSync(`${gitDirectory}/.`).dev;
		this.#filesDirectory = isSameDevice ? join(this.#directory, "files") : join(root, `.${name}`);
		this.stagingRoot = join(this.#filesDirectory, "staged");
		this.stagedIndexPath = join(this.#directory, "index");
		this.#journalPath = join(this.#directory, "journal.json");
		this.#lockPath = `${indexPath}.lock`;
		this.#lockText = `Locked by pi-handoff take (${ownerId}). If it was killed, run: pi-handoff release ${handoffId}`;
	}

	createStagingRoot(): void {
		for (const directory of [this.#directory, this.stagingRoot]) mkdirSync(directory, { recursive: true });
		writeFileSync(join(this.#filesDirectory, ".gitignore"), "*\n");
	}

	#runGit(...args: string[]): Promise<string> {
		return runGit(this.checkout.root, [...DISABLE_HOOKS_ARGS, ...args]);
	}

	#getCheckoutPath(path: string): Buffer {
		return joinPathBytes(this.checkout.root, path);
	}

	#getBackupPath(index: number): string {
		return join(this.#filesDirectory, `removed-${index}`);
	}

	/** Takes git's own index lock, so that no git command can commit or switch a partly updated working tree. */
	async lockIndex(): Promise<void> {
		for (let attempt = 1; ; attempt++) {
			try {
				return writeFileSync(this.#lockPath, this.#lockText, { flag: "wx" });
			} catch (error) {
				if (!hasErrorCode(error, "EEXIST")) {
					// On a full disk, the file is created and stays empty.
					rmSync(this.#lockPath, { force: true });
					throw error;
				}
				if (attempt === LOCK_ATTEMPTS) {
					const holder = /^Locked by pi-handoff.*/.exec(this.#readLock() ?? "") ?? "Another git process holds it";
					throw new Error(`${this.#lockPath} exists. ${holder}`, { cause: error });
				}
			}
			await sleep(LOCK_RETRY_DELAY_MS);
		}
	}

	#readLock(): string | undefined {
		return readIfExists(() => readFileSync(this.#lockPath, "latin1"));
	}

	/** Removes those of `directories` that are empty, in order, except for the working directory. */
	#removeEmptyDirectories(directories: readonly string[]): void {
		for (const directory of directories) {
			if (join(this.checkout.root, decodeLatin1AsUtf8(directory)) === process.cwd()) continue;
			try {
				rmdirSync(this.#getCheckoutPath(directory));
			} catch {
				// The directory is not empty, or no longer exists.
			}
		}
	}

	#assertVacant(path: string): void {
		if (statPath(this.#getCheckoutPath(path)))
			throw new CodeRejectedError(`it would overwrite your own ${formatPreview(decodeLatin1AsUtf8(path), 200)}`);
	}

	/** Makes all changes except for that of the index. If it rejects, the caller must call `rollBack`. */
	async apply(update: CheckoutUpdate): Promise<void> {
		const { removedFiles, addedFiles, addedDirectories, branch, previousHead } = update;
		writePrivateFile(this.#journalPath, JSON.stringify({ version: 1, ...update }));
		for (const [index, path] of removedFiles.entries())
			renameSync(this.#getCheckoutPath(path), this.#getBackupPath(index));
		for (const path of addedDirectories) {
			this.#assertVacant(path);
			mkdirSync(this.#getCheckoutPath(path));
		}
		const vacatedDirectories = removedFiles.flatMap(listParentDirectories);
		for (const [path] of addedFiles) {
			// A file can replace a directory.
			if (statPath(this.#getCheckoutPath(path))?.isDirectory())
				this.#removeEmptyDirectories(vacatedDirectories.filter((directory) => `${directory}/`.startsWith(`${path}/`)));
			this.#assertVacant(path);
			renameSync(joinPathBytes(this.stagingRoot, path), this.#getCheckoutPath(path));
		}
		if (!branch) return;
		const ref = `refs/heads/${branch.name}`;
		if (branch.isNew) await this.#runGit("update-ref", "-m", "branch: Created from a handoff", ref, branch.commit, "");
		if (!previousHead) return;
		// `git switch -` reads this reflog message.
		const message = `checkout: moving from ${previousHead.branch ?? update.baseCommit} to ${branch.name}`;
		await this.#runGit("symbolic-ref", "-m", message, "HEAD", ref);
	}

	#readJournal(): CheckoutUpdate | undefined {
		return readStoredJson(this.#journalPath, createFieldValidator<CheckoutUpdate>("removedFiles", "addedFiles"));
	}

	/** Makes the changes permanent. Does nothing if the transaction has ended. */
	commit(): void {
		const update = this.#readJournal();
		if (update?.previousHead) renameSync(this.stagedIndexPath, this.checkout.indexPath);
		this.#end();
		this.#removeEmptyDirectories(update?.removedFiles.flatMap(listParentDirectories) ?? []);
	}

	#end(): void {
		rmSync(this.#journalPath, { force: true });
		if (this.#readLock() === this.#lockText) rmSync(this.#lockPath);
		// An aborted git process may still be writing to the directories.
		for (const directory of [this.#filesDirectory, this.#directory])
			rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
	}

	/**
	 * Reverses the renames. A file that the user has written since is left in place, and its path is returned. The backup
	 * that it displaces had no uncommitted change, so git still has its content.
	 */
	#restoreFiles({ removedFiles, addedFiles, addedDirectories }: CheckoutUpdate): string[] {
		const getStats = (path: string) => statPath(this.#getCheckoutPath(path));
		const editedFiles = new Set<string>();
		for (const [path, fingerprint] of addedFiles) {
			const [stagedPath, checkoutPath] = [joinPathBytes(this.stagingRoot, path), this.#getCheckoutPath(path)];
			if (statPath(stagedPath) || !getStats(path)) continue;
			if (fingerprintPath(checkoutPath) === fingerprint) renameSync(checkoutPath, stagedPath);
			else editedFiles.add(path);
		}
		this.#removeEmptyDirectories(addedDirectories.toReversed());
		for (const [index, path] of removedFiles.entries()) {
			if (!statPath(this.#getBackupPath(index))) continue;
			const obstacle = getStats(path)
				? path
				: listParentDirectories(path).find((parent) => getStats(parent)?.isDirectory() === false);
			if (obstacle) {
				editedFiles.add(obstacle);
				continue;
			}
			mkdirSync(this.#getCheckoutPath(posix.dirname(path)), { recursive: true });
			renameSync(this.#getBackupPath(index), this.#getCheckoutPath(path));
		}
		return [...editedFiles].map(decodeLatin1AsUtf8);
	}

	async #restoreRefs({ branch, previousHead, baseCommit }: CheckoutUpdate): Promise<void> {
		if (!branch) return;
		const { root, gitDirectory, commonDirectory } = this.checkout;
		const ref = `refs/heads/${branch.name}`;
		// A git process that is killed during `apply` leaves its lock file behind.
		if (tryLstat(commonDirectory, `${ref}.lock`)) rmSync(join(commonDirectory, `${ref}.lock`));
		if (previousHead) rmSync(join(gitDirectory, "HEAD.lock"), { force: true });
		if ((await queryGit(root, "symbolic-ref", "HEAD")) === ref) {
			// The user has checked the branch out.
			if (!previousHead) return;
			if (previousHead.branch) await this.#runGit("symbolic-ref", "HEAD", `refs/heads/${previousHead.branch}`);
			else await this.#runGit("update-ref", "--no-deref", "HEAD", `${baseCommit}`);
		}
		if (branch.isNew && (await queryGit(root, "rev-parse", "--verify", "--quiet", ref)) === branch.commit)
			await this.#runGit("update-ref", "-d", ref, branch.commit);
	}

	/**
	 * Restores the checkout and deletes the transaction's files. Resolves to undefined if there was nothing to undo. It
	 * can be repeated after a failure or a kill.
	 */
	async rollBack(): Promise<{ editedFiles: string[] } | undefined> {
		const update = this.#readJournal();
		const isUndoable = update !== undefined && !(await this.#isFinal(update));
		const result = isUndoable ? { editedFiles: this.#restoreFiles(update) } : undefined;
		if (isUndoable) await this.#restoreRefs(update);
		this.#end();
		return result;
	}

	/** Returns whether `commit` has replaced the index, or the user has made a commit since a kill. */
	async #isFinal({ previousHead, branch, baseCommit }: CheckoutUpdate): Promise<boolean> {
		if (previousHead && !existsSync(this.stagedIndexPath)) return true;
		const { commit: headCommit } = await readHead(this.checkout.root);
		return headCommit !== undefined && headCommit !== baseCommit && headCommit !== branch?.commit;
	}
}

/**
 * Rolls back the transactions of processes that have ended. Resolves to a notice, or to "" if the checkout is unchanged.
 * An owner whose state is unknown, as after a reboot, counts as ended only for the handoff `releasedId`.
 */
export async function recoverCheckout(checkout: CheckoutPaths, releasedId?: string): Promise<string> {
	const notices: string[] = [];
	for (const name of listDirectory(checkout.gitDirectory).filter((name) => name.startsWith(DIRECTORY_PREFIX))) {
		const [handoffId = "", ownerId = ""] = name.slice(DIRECTORY_PREFIX.length).split(".");
		if (isOwnerRunning(ownerId) ?? handoffId !== releasedId) continue;
		const result = await new CheckoutTransaction(checkout, handoffId, ownerId).rollBack();
		if (!result) continue;
		const fileList = formatFileList(result.editedFiles);
		const exception = fileList && `, except in ${fileList}, which you edited since`;
		notices.push(`The changes that an interrupted take of ${handoffId} made to this checkout were undone${exception}.`);
	}
	return notices.join("\n");
}
