// Creates the patch of a snapshot's uncommitted changes, without the files that must not or cannot be sent.

import { extname } from "node:path";
import { runGit, splitNulFields } from "../../git/exec.ts";
import { isPrivateFile } from "../../redaction/private-files.ts";
import type { Redactor } from "../../redaction/redactor.ts";
import { formatPreview } from "../../utils/text.ts";
import { MAX_HANDOFF_FILES } from "../handoff.ts";
import { decodeLatin1AsUtf8, splitDiffByFile } from "./review.ts";
import type { CodeSnapshot } from "./snapshot.ts";
import {
	type GitEnv,
	isLfsPointer,
	LFS_REASON,
	SPECIAL_FILE_MODE_PATTERN,
	selectSmallestFiles,
	TOO_LARGE_REASON,
	type WithheldItem,
} from "./working-tree.ts";

/** The uncommitted changes of a snapshot, by path. */
export interface SnapshotDiffs {
	/** The `--binary` diffs, in latin1. */
	readonly patches: ReadonlyMap<string, string>;
	/** The `--text` diffs, for the secret scan, because git encodes binary content in `patches`. */
	readonly texts: ReadonlyMap<string, string>;
	/** The renames that git detects. The diffs have each as a deletion and an addition. */
	readonly renames: readonly (readonly [oldPath: string, newPath: string])[];
}

const isDeletion = (fileDiff: string): boolean => /^[^\n]*\ndeleted file mode/.test(fileDiff);
const isAddition = (fileDiff: string): boolean => /^[^\n]*\nnew file mode/.test(fileDiff);
/** Returns the removed, added and context lines of `textDiff` without their markers, since all of them are sent. */
const getDiffContent = (textDiff = ""): string => decodeLatin1AsUtf8(textDiff).replace(/^[ +-]/gm, "");
/** Returns the new side of `textDiff` from its first hunk on, if that starts at line 1. */
const getLeadingContent = (textDiff = ""): string =>
	/^@@ \S+ \+1,\d+ @@\n(.{0,1000})/ms.exec(textDiff)?.[1]?.replace(/^(?:-.*\n|[ +])/gm, "") ?? "";

/** Diffs the trees of `snapshot`, and teaches the values of the private files among the changes to `redactor`. */
export async function readSnapshotDiffs(
	root: string,
	{ trees, oversizedFiles }: CodeSnapshot,
	env: GitEnv,
	redactor: Redactor,
): Promise<SnapshotDiffs> {
	if (!trees) return { patches: new Map(), texts: new Map(), renames: [] };
	const pathspecs = ["--", ".", ...oversizedFiles.map(({ path }) => `:(exclude,literal)${path}`)];
	const diffArgs = ["-c", "core.quotePath=false", "diff-tree", "-r", "--ignore-submodules=all"];
	const runDiff = (...flags: string[]) =>
		runGit(root, [...diffArgs, ...flags, ...trees, ...pathspecs], { env, encoding: "latin1" });
	const [patches, texts] = await Promise.all([
		runDiff("--patch", "--binary").then(splitDiffByFile),
		runDiff("--patch", "--text").then(splitDiffByFile),
	]);
	// The diff of a private file also has the values that were just removed from it.
	redactor.addPrivateFiles(
		[...texts].filter(([path]) => isPrivateFile(path)).map(([path, diff]) => ({ path, text: getDiffContent(diff) })),
	);
	const renameOutput = patches.values().some(isDeletion)
		? await runDiff("--find-renames", "--diff-filter=R", "--name-status", "-z")
		: "";
	// Each rename has three fields: its score and its two paths.
	const fields = splitNulFields(decodeLatin1AsUtf8(renameOutput));
	const renames = fields.flatMap((oldPath, index) =>
		index % 3 === 1 ? [[oldPath, fields[index + 1] ?? ""] as const] : [],
	);
	return { patches, texts, renames };
}

/**
 * Returns the files that must be withheld because they may be the other half of a withheld rename. Git does not detect
 * the rename of a file that was also rewritten, so a withheld new file also retains any deletion with its extension.
 */
function findRenameCounterparts(
	{ oversizedFiles }: CodeSnapshot,
	{ patches, renames }: SnapshotDiffs,
	withheldPaths: ReadonlySet<string>,
): WithheldItem[] {
	const renamedPaths = new Set(renames.flat());
	const listUnpairedPaths = (predicate: (fileDiff: string) => boolean) =>
		[...patches].flatMap(([path, fileDiff]) => (predicate(fileDiff) && !renamedPaths.has(path) ? path : []));
	const withheldAdditions = [
		...listUnpairedPaths(isAddition).filter((path) => withheldPaths.has(path)),
		...oversizedFiles.flatMap(({ path, isNew }) => (isNew ? path : [])),
	];
	const describeCounterpart = (name: string, relation: string, otherPath: string | undefined): WithheldItem[] =>
		otherPath && withheldPaths.has(otherPath) && !withheldPaths.has(name)
			? [{ name, reason: `${relation} ${formatPreview(otherPath, 200)}, which is withheld` }]
			: [];
	return [
		...renames.flatMap(([oldPath, newPath]) => [
			...describeCounterpart(oldPath, "it was renamed to", newPath),
			...describeCounterpart(newPath, "it was renamed from", oldPath),
		]),
		...listUnpairedPaths(isDeletion).flatMap((path) =>
			describeCounterpart(
				path,
				"it may have been renamed to",
				withheldAdditions.find((addedPath) => extname(addedPath) === extname(path)),
			),
		),
	];
}

export interface PatchResult {
	/** The latin1 diffs that may be sent, by path. */
	readonly fileDiffs: ReadonlyMap<string, string>;
	readonly withheld: readonly WithheldItem[];
}

/**
 * Selects at most `maxBytes` of `diffs`. A file that cannot be sent is withheld without affecting unrelated ones.
 * `baselessFiles` are those that a withheld commit changes, so that the recipient could not apply their diffs.
 */
export function selectPatch(
	snapshot: CodeSnapshot,
	diffs: SnapshotDiffs,
	{ maxBytes, baselessFiles }: { maxBytes: number; baselessFiles: readonly string[] },
	redactor: Redactor,
): PatchResult {
	const { fileCount, signatures, nestedRepositories, oversizedFiles } = snapshot;
	const { patches, texts } = diffs;
	const withheld = nestedRepositories.map((name) => ({ name, reason: "it is a submodule or a nested repository" }));
	if (fileCount > MAX_HANDOFF_FILES) {
		const reason = `it has ${fileCount} files, and the limit is ${MAX_HANDOFF_FILES}`;
		return { fileDiffs: new Map(), withheld: [...withheld, { name: "the uncommitted work", reason }] };
	}
	withheld.push(...oversizedFiles.map(({ path }) => ({ name: path, reason: TOO_LARGE_REASON })));
	for (const [name] of signatures)
		if (name.includes("\uFFFD") && !patches.has(name)) withheld.push({ name, reason: "its name is not UTF-8" });

	const fittingFiles = selectSmallestFiles([...patches.keys()], (file) => patches.get(file)?.length ?? 0, maxBytes);
	const findWithholdReason = (file: string, fileDiff: string): string | undefined => {
		if (!fittingFiles.has(file)) return TOO_LARGE_REASON;
		if (SPECIAL_FILE_MODE_PATTERN.test(fileDiff) || /^deleted file mode 120000$/m.test(fileDiff))
			return "it is a symbolic link";
		if (isLfsPointer(getLeadingContent(texts.get(file)))) return `it ${LFS_REASON}`;
		if (redactor.containsSecret(getDiffContent(texts.get(file)))) return "it contains a secret";
		if (isPrivateFile(file)) return "it is a private file";
		return baselessFiles.includes(file) ? "its changes build on a withheld commit" : undefined;
	};
	for (const [name, fileDiff] of patches) {
		const reason = findWithholdReason(name, fileDiff);
		if (reason) withheld.push({ name, reason });
	}
	const getWithheldPaths = () => new Set(withheld.map(({ name }) => name));
	withheld.push(...findRenameCounterparts(snapshot, diffs, getWithheldPaths()));
	const withheldPaths = getWithheldPaths();
	return { fileDiffs: new Map([...patches].filter(([path]) => !withheldPaths.has(path))), withheld };
}
