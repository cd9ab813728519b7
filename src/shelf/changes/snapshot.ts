// Captures a checkout's unpushed commits and uncommitted changes as git objects outside its repository.
// A snapshot is not screened for secrets. No ref reaches it, so git neither pushes nor prunes it.

import { rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { copyIndex } from "../../git/checkout.ts";
import { type GitOptions, runGit, splitOutputLines } from "../../git/exec.ts";
import { SUBMODULE_MODE } from "../../git/status.ts";
import { createPrivateDirectory, tryLstat } from "../../utils/fs.ts";
import { createFieldValidator, createFileExclusively, readStoredJson } from "../files.ts";
import { MAX_HANDOFF_FILES, MAX_PATCH_BYTES } from "../handoff.ts";
import { getSentFileSignature } from "../news.ts";
import { listObjectsInRange, sumObjectSizes } from "./bundle.ts";
import { findUnpushedRange, listRemoteFilters } from "./unpushed.ts";
import { type GitEnv, MAX_UNPACKED_BYTES, selectSmallestFiles, type WorkingTreeState } from "./working-tree.ts";

/** The content of `snapshot.json`. The property names are stored keys. */
export interface CodeSnapshot {
	readonly version: 1;
	readonly commit?: string;
	readonly branch?: string;
	/** The number of files with uncommitted changes. Above MAX_HANDOFF_FILES, none of them is captured. */
	readonly fileCount: number;
	/** Up to MAX_HANDOFF_FILES of these files, each with its result from `getSentFileSignature`. */
	readonly signatures: readonly (readonly [file: string, signature: string])[];
	readonly nestedRepositories: readonly string[];
	/** The hashes of HEAD's tree and of the working tree. Undefined if no uncommitted change is captured. */
	readonly trees?: readonly [base: string, changed: string];
	/** The changed files whose content is not captured. `isNew` is true for a file that HEAD lacks. */
	readonly oversizedFiles: readonly { readonly path: string; readonly isNew: boolean }[];
}

const METADATA_FILE = "snapshot.json";
/** Bounds the disk space of a snapshot. A new file is sent in full, so only compression could make a larger one fit. */
const MAX_UNTRACKED_BYTES = 2 * MAX_PATCH_BYTES;
/** Overrides the settings with which writing a temporary index would modify the repository, run a hook or fail. */
const INDEX_CONFIG_ARGS = ["splitIndex=false", "hooksPath=/dev/null", "safecrlf=false"].flatMap((setting) => [
	"-c",
	`core.${setting}`,
]);
/** Matches one change in the output of `git diff-tree --raw -z`: both modes, both hashes, and the path. */
const RAW_CHANGE_PATTERN = /:(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]+)\0/g;

/** Returns the variables with which git also reads the objects in `directory`. The quotes allow a colon in the path. */
export function createAlternateEnv(directory: string): GitEnv {
	return { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(resolve(directory)) };
}

/** Copies the index to `directory`, and resolves to the variables with which git writes objects and the index there. */
async function createStagingEnv(root: string, directory: string): Promise<GitEnv> {
	const gitPaths = await runGit(root, ["rev-parse", "--git-path", "objects", "--git-path", "index"]);
	const [objectsPath = "", indexPath = ""] = splitOutputLines(gitPaths).map((path) => resolve(root, path));
	const stagingIndexPath = join(directory, "index");
	copyIndex(indexPath, stagingIndexPath);
	return { ...createAlternateEnv(objectsPath), GIT_OBJECT_DIRECTORY: directory, GIT_INDEX_FILE: stagingIndexPath };
}

/** Returns the changed files that fit the size limits, preferring small ones. */
function selectCapturedFiles(root: string, { files, untracked }: WorkingTreeState): Set<string> {
	const getSize = (file: string) => tryLstat(root, file)?.size ?? 0;
	const excludedFiles = new Set(untracked).difference(selectSmallestFiles(untracked, getSize, MAX_UNTRACKED_BYTES));
	return selectSmallestFiles([...new Set(files).difference(excludedFiles)], getSize, MAX_UNPACKED_BYTES);
}

/** Writes the working tree as a tree, through the index in `env`. `omittedPaths` are absent from it. */
async function writeWorkingTree(
	root: string,
	capturedFiles: readonly string[],
	omittedPaths: readonly string[],
	env: GitEnv,
): Promise<string> {
	const runIndexCommand = (args: string[], options?: GitOptions) =>
		runGit(root, [...INDEX_CONFIG_ARGS, ...args], { env, ...options });
	const updateIndex = async (paths: readonly string[], ...flags: string[]) =>
		paths.length > 0 &&
		runIndexCommand(["update-index", ...flags, "-z", "--stdin"], { input: `${paths.join("\0")}\0` });
	// Git refuses to update a file that a directory has replaced, or whose directory a symbolic link has replaced.
	const links = capturedFiles.filter((file) => tryLstat(root, file)?.isSymbolicLink());
	const isReplaced = (file: string) =>
		tryLstat(root, file)?.isDirectory() || links.some((link) => file.startsWith(`${link}/`));
	await updateIndex([...omittedPaths, ...capturedFiles.filter(isReplaced)], "--force-remove");
	const updateFlags = ["--add", "--remove", "--replace", "--ignore-skip-worktree-entries"];
	await updateIndex(
		capturedFiles.filter((file) => !isReplaced(file)),
		...updateFlags,
	);
	return (await runIndexCommand(["write-tree", "--missing-ok"])).trim();
}

/** Captures the uncommitted changes. `objectIds` has both sides of each change, so a diff needs no other object. */
async function captureChanges(
	root: string,
	state: WorkingTreeState,
	env: GitEnv,
): Promise<Pick<CodeSnapshot, "trees" | "oversizedFiles"> & { objectIds: string[] }> {
	const { commit, files, nestedRepositories } = state;
	const capturedFiles = selectCapturedFiles(root, state);
	const omittedPaths = [
		...files.filter((file) => !capturedFiles.has(file)),
		...nestedRepositories.filter((path) => !path.endsWith("/")),
	];
	const baseArgs = commit ? ["rev-parse", `${commit}^{tree}`] : ["mktree"];
	const trees = await Promise.all([
		runGit(root, baseArgs, { env }).then((output) => output.trim()),
		writeWorkingTree(root, [...capturedFiles], omittedPaths, env),
	]);
	const rawDiff = await runGit(root, ["diff-tree", "-r", "-t", "--raw", "-z", ...trees], { env });
	const sides = [...rawDiff.matchAll(RAW_CHANGE_PATTERN)]
		.flatMap(([, oldMode, newMode, oldId = "", newId = "", path = ""]) => [
			{ path, mode: oldMode, id: oldId, isBase: true },
			{ path, mode: newMode, id: newId, isBase: false },
		])
		.filter(({ mode }) => mode !== "000000" && mode !== SUBMODULE_MODE);
	// The previous version of a file counts too: a deleted file has no size on disk.
	const baseBlobs = sides.filter(({ mode, isBase }) => isBase && mode !== "040000");
	const input = baseBlobs.map(({ id }) => `${id}\n`).join("");
	const sizes = splitOutputLines(input && (await runGit(root, ["cat-file", "--batch-check=%(objectsize)"], { input })));
	const baseSizes = new Map(baseBlobs.map(({ path }, index) => [path, Number(sizes[index])]));
	const includedFiles = selectSmallestFiles([...capturedFiles], (file) => baseSizes.get(file) ?? 0, MAX_UNPACKED_BYTES);
	const oversizedFiles = new Set(files).difference(includedFiles);
	const includedSides = sides.filter(({ path, mode }) => mode === "040000" || !oversizedFiles.has(path));
	return {
		trees,
		oversizedFiles: [...oversizedFiles].map((path) => ({ path, isNew: !baseSizes.has(path) })),
		objectIds: [...trees, ...includedSides.map(({ id }) => id)],
	};
}

/** Lists the objects of the unpushed commits up to `commit`. Returns none if they exceed the limits of a send. */
async function listUnpushedObjectIds(
	root: string,
	commit: string | undefined,
	remoteFilters: readonly string[],
): Promise<string[]> {
	if (!commit) return [];
	for (const remoteFilter of remoteFilters) {
		const range = await findUnpushedRange(root, commit, remoteFilter);
		if (range.kind === "empty") break;
		const objects = range.kind === "unpushed" && (await listObjectsInRange(root, range.revisions));
		if (objects && sumObjectSizes(objects) <= MAX_UNPACKED_BYTES) return objects.map(({ id }) => id);
	}
	return [];
}

/**
 * Captures the checkout at `root` into `directory`, which becomes a git object directory. The checkout's status,
 * `pendingState`, may still be running. Changes neither the index, the working tree, the refs nor the objects of the
 * repository. Deletes `directory` if it fails.
 */
export async function captureSnapshot(
	root: string,
	pendingState: WorkingTreeState | Promise<WorkingTreeState>,
	directory: string,
): Promise<CodeSnapshot> {
	const [state, remoteFilters] = await Promise.all([pendingState, listRemoteFilters(root)]);
	const { commit, branch, fileCount, files, nestedRepositories } = state;
	const stagingDirectory = resolve(directory, "staging");
	createPrivateDirectory(stagingDirectory);
	try {
		const capturesChanges = fileCount > 0 && fileCount <= MAX_HANDOFF_FILES;
		const changesEnv = capturesChanges ? await createStagingEnv(root, stagingDirectory) : undefined;
		const resultsPromise = Promise.all([
			changesEnv ? captureChanges(root, state, changesEnv) : { oversizedFiles: [], objectIds: [] },
			listUnpushedObjectIds(root, commit, remoteFilters),
		]);
		const signatures = files.map((file) => [file, getSentFileSignature(root, file)] as const);
		const [{ objectIds, ...changes }, commitObjectIds] = await resultsPromise;
		// The pack also has the objects that the repository has now, because `git gc` may prune them later.
		const input = [...objectIds, ...commitObjectIds].map((id) => `${id}\n`).join("");
		if (input) {
			const env = changesEnv ?? (await createStagingEnv(root, stagingDirectory));
			createPrivateDirectory(join(directory, "pack"));
			const packArgs = ["pack-objects", "--quiet", "--window=0", resolve(directory, "pack", "pack")];
			await runGit(root, ["-c", "core.sharedRepository=0600", ...packArgs], { env, input });
		}
		rmSync(stagingDirectory, { recursive: true });
		const snapshot: CodeSnapshot = {
			version: 1,
			commit,
			branch,
			fileCount,
			signatures,
			nestedRepositories,
			...changes,
		};
		// Written last, because this file marks the snapshot as complete.
		createFileExclusively(join(directory, METADATA_FILE), JSON.stringify(snapshot));
		return snapshot;
	} catch (error) {
		rmSync(directory, { recursive: true, force: true });
		throw error;
	}
}

/** Reads the snapshot in `directory`. Returns undefined if there is none, and throws if it is corrupt. */
export function readSnapshot(directory: string): CodeSnapshot | undefined {
	const parse = createFieldValidator<CodeSnapshot>("signatures", "nestedRepositories", "oversizedFiles");
	return readStoredJson(join(directory, METADATA_FILE), parse);
}

/** Returns the files whose uncommitted changes in `state` are not those in `snapshot`, judged by size and mtime. */
export function findFilesChangedSince(root: string, snapshot: CodeSnapshot, state: WorkingTreeState): string[] {
	const signatures = new Map(snapshot.signatures);
	const files = new Set([...signatures.keys(), ...state.files]);
	return [...files].filter((file) => signatures.get(file) !== getSentFileSignature(root, file));
}
