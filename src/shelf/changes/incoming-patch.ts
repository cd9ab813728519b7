// Checks a teammate's patch against the checkout, without modifying it.

import { didSucceed, runGit, splitNulFields, splitOutputLines } from "../../git/exec.ts";
import { type GitStatus, listStatusPaths, readGitStatus } from "../../git/status.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { tryLstat } from "../../utils/fs.ts";
import { formatPreview, sumBy } from "../../utils/text.ts";
import { formatFileList } from "../format.ts";
import { MAX_HANDOFF_FILES } from "../handoff.ts";
import { MAX_UNPACKED_BYTES, SPECIAL_FILE_MODE_PATTERN } from "./working-tree.ts";

/** The result of checking a teammate's patch. */
export interface PatchReview {
	/** The paths that the patch modifies, read from the patch and not from the handoff's metadata. */
	readonly files: readonly string[];
	/** The reason why the patch cannot be applied. Undefined if it can. */
	readonly rejectionReason?: string;
}

export const APPLY_ARGS = ["apply", "--whitespace=nowarn"];
export const SPECIAL_FILE_REASON = "it has a symbolic link or a submodule";

interface IndexEntry {
	readonly mode: string;
	readonly id: string;
	/** The skip-worktree bit, which a sparse checkout sets. */
	readonly isSkipped: boolean;
	/** True if `git status` does not examine the file, because of skip-worktree or assume-unchanged. */
	readonly isUnwatched: boolean;
}

/** The entries of an index by path. The paths are latin1: one character per byte. */
export type Index = ReadonlyMap<string, IndexEntry>;

/** Reads the index at `indexPath`, by default the checkout's own. */
export async function readIndexEntries(root: string, indexPath?: string): Promise<Index> {
	const env = indexPath ? { GIT_INDEX_FILE: indexPath } : undefined;
	const output = await runGit(root, ["ls-files", "--stage", "-v", "-z"], { env, encoding: "latin1" });
	return new Map(
		splitNulFields(output).map((line) => {
			const [tag = "", mode = "", id = ""] = line.split(" ", 3);
			const entry = { mode, id, isSkipped: tag.toUpperCase() === "S", isUnwatched: /[Sa-z]/.test(tag) };
			return [line.slice(line.indexOf("\t") + 1), entry];
		}),
	);
}

/** Returns the key of `file` in an `Index`. */
export function toIndexKey(file: string): string {
	return Buffer.from(file).toString("latin1");
}

/** The uncommitted state of a checkout, read once for several checks. */
export interface LocalState {
	readonly status: GitStatus;
	readonly index: Index;
}

export async function readLocalState(root: string): Promise<LocalState> {
	const [status, index] = await Promise.all([readGitStatus(root), readIndexEntries(root)]);
	return { status, index };
}

/**
 * Returns the subset of `files` that has uncommitted local content. That includes untracked and ignored files, and
 * changes that `git status` was told not to report.
 */
export async function findLocalChanges(root: string, files: readonly string[], state?: LocalState): Promise<string[]> {
	if (files.length === 0) return [];
	const { status, index } = state ?? (await readLocalState(root));
	const getEntry = (file: string) => index.get(toIndexKey(file));
	const existingFiles = files.filter((file) => tryLstat(root, file)?.isDirectory() === false);
	const unwatchedFiles = existingFiles.filter((file) => getEntry(file)?.isUnwatched);
	const ids =
		unwatchedFiles.length > 0 ? splitOutputLines(await runGit(root, ["hash-object", "--", ...unwatchedFiles])) : [];
	const changedFiles = new Set([
		...listStatusPaths(status),
		...existingFiles.filter((file) => !getEntry(file)),
		...unwatchedFiles.filter((file, position) => ids[position] !== getEntry(file)?.id),
	]);
	return files.filter((file) => changedFiles.has(file));
}

export function describeOverlap(files: readonly string[]): string {
	return `it overlaps with your own changes in ${formatFileList(files)}`;
}

/**
 * Returns whether the declared uncompressed sizes of the patch's binary hunks exceed the limit. Check it before running
 * git, which decompresses them even to list the patch's files.
 */
function hasOversizedBinaries(patchText: string): boolean {
	const sizes = [...patchText.matchAll(/^(?:literal|delta) (.*)/gm)];
	return sumBy(sizes, ([, size = ""]) => Number.parseInt(size, 10) || 0) > MAX_UNPACKED_BYTES;
}

async function listPatchFiles(root: string, input: Buffer): Promise<string[]> {
	// The reversed listing supplies the old path of a renamed file.
	const listings = [[], ["--reverse"]].map((flags) =>
		runGit(root, [...APPLY_ARGS, "--numstat", "-z", ...flags], { input }),
	);
	const fields = (await Promise.all(listings)).flatMap(splitNulFields);
	return [...new Set(fields.map((field) => field.replace(/^\S+\t\S+\t/, "")))];
}

export function describeGitRefusal(error: unknown): string {
	return `git refuses it (${formatPreview(getErrorMessage(error), 300)})`;
}

/** Lists the files of `patch`, and checks its limits and file modes. The result does not depend on the checkout. */
export async function inspectPatch(root: string, patch: Buffer): Promise<PatchReview> {
	const patchText = patch.toString("latin1");
	if (hasOversizedBinaries(patchText)) return { files: [], rejectionReason: "its binary files are too large" };
	try {
		const files = await listPatchFiles(root, patch);
		if (files.length > MAX_HANDOFF_FILES)
			return { files, rejectionReason: `it has more than ${MAX_HANDOFF_FILES} files` };
		return SPECIAL_FILE_MODE_PATTERN.test(patchText) ? { files, rejectionReason: SPECIAL_FILE_REASON } : { files };
	} catch (error) {
		return { files: [], rejectionReason: describeGitRefusal(error) };
	}
}

/**
 * Checks whether `patch` can be applied safely, without applying it. Git itself rejects paths outside the working tree,
 * inside `.git` or behind a symbolic link.
 */
export async function reviewPatch(root: string, patch: Buffer, state?: LocalState): Promise<PatchReview> {
	const { files, rejectionReason } = await inspectPatch(root, patch);
	if (rejectionReason) return { files, rejectionReason };
	if (files.some((file) => tryLstat(root, file)?.isSymbolicLink()))
		return { files, rejectionReason: SPECIAL_FILE_REASON };
	const [overlappingFiles, refusal] = await Promise.all([
		findLocalChanges(root, files, state),
		// The index is checked, because a sparse working tree lacks some files.
		runGit(root, [...APPLY_ARGS, "--cached", "--check"], { input: patch }).then(() => undefined, describeGitRefusal),
	]);
	return { files, rejectionReason: overlappingFiles.length > 0 ? describeOverlap(overlappingFiles) : refusal };
}

/** Returns whether the working tree contains the changes of `patch` unmodified. */
export async function isPatchApplied(root: string, patch: Buffer): Promise<boolean> {
	if (hasOversizedBinaries(patch.toString("latin1"))) return false;
	return didSucceed(runGit(root, [...APPLY_ARGS, "--reverse", "--check"], { input: patch }));
}
