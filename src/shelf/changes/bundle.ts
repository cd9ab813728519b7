// Packs unpushed commits into a git bundle, after checking their size and scanning them for secrets.

import { readGitObjects, runGit, splitNulFields, splitOutputLines } from "../../git/exec.ts";
import { decodePrivateFile, isPrivateFile } from "../../redaction/private-files.ts";
import type { Redactor } from "../../redaction/redactor.ts";
import { formatCount, formatPreview, sumBy } from "../../utils/text.ts";
import { type CommitSummary, MAX_COMMIT_SUBJECTS, MAX_HANDOFF_FILES, MAX_PATCH_BYTES } from "../handoff.ts";
import { type CommitDiff, decodeLatin1AsUtf8, parseFileDiffs } from "./review.ts";
import { findUnpushedRange, listRemoteFilters, type UnpushedRange } from "./unpushed.ts";
import {
	type GitEnv,
	isLfsPointer,
	LFS_REASON,
	MAX_UNPACKED_BYTES,
	TOO_LARGE_REASON,
	type WithheldItem,
} from "./working-tree.ts";

/** Arguments for `git log` that override the user's display settings. */
const LOG_ARGS = ["log", "--no-show-signature", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color"];

/** The diff of a deleted file has no content, because the bundle has none of it. */
const DIFF_ARGS = [
	"--cc",
	"--irreversible-delete",
	"--binary",
	"--submodule=short",
	"--src-prefix=a/",
	"--dst-prefix=b/",
];

interface GitObject {
	readonly id: string;
	readonly type: string;
	/** The uncompressed size, in bytes. */
	readonly size: number;
	/** The path of a blob or a tree. Empty for a commit. */
	readonly name: string;
}

/** Lists the commits, trees and blobs that the revision arguments in `range` select. */
export async function listObjectsInRange(root: string, range: readonly string[], env?: GitEnv): Promise<GitObject[]> {
	const input = await runGit(root, ["rev-list", "--objects", ...range, "--"], { env });
	const format = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)";
	return splitOutputLines(await runGit(root, ["cat-file", format], { input, env })).map((line) => {
		const [id = "", type = "", size, ...name] = line.split(" ");
		return { id, type, size: Number(size), name: name.join(" ") };
	});
}

export function sumObjectSizes(objects: readonly GitObject[]): number {
	return sumBy(objects, ({ size }) => size);
}

/** Lists every path that a commit in `range` changes, even if a later commit reverts the change. */
export async function listFilesInRange(root: string, range: readonly string[], env?: GitEnv): Promise<string[]> {
	const log = await runGit(root, [...LOG_ARGS, "--cc", "--name-only", "-z", "--format=", ...range, "--"], { env });
	return [...new Set(splitNulFields(log))];
}

/** A repository with the variables that make a snapshot's objects readable, and the redactor that screens them. */
export interface BundleSource {
	readonly root: string;
	readonly env: GitEnv;
	readonly redactor: Redactor;
}

function readObjects({ root, env }: BundleSource, objects: readonly { readonly id: string }[]): Promise<string[]> {
	return readGitObjects(
		(args, options) => runGit(root, args, { ...options, env }),
		objects.map(({ id }) => id),
	);
}

/**
 * Resolves to the reason why a commit message or a blob must not be sent, if there is one. Blobs are scanned in full,
 * because a bundle contains every version of a changed file, possibly in full and not as a delta.
 */
async function scanObjects(source: BundleSource, objects: readonly GitObject[]): Promise<string | undefined> {
	const blobsAndCommits = objects.filter(({ type }) => type !== "tree");
	const contents = await readObjects(source, blobsAndCommits);
	for (const [index, { id, type, name }] of blobsAndCommits.entries()) {
		const content = contents[index] ?? "";
		const location = type === "commit" ? `the message of ${id.slice(0, 7)}` : formatPreview(name, 200);
		if (isLfsPointer(content)) return `${location} ${LFS_REASON}`;
		if (source.redactor.containsSecret(content)) return `one contains a secret, in ${location}`;
	}
	return undefined;
}

/** Matches one change in the output of `git log --raw -z`, and captures the new blob and the path. */
const RAW_CHANGE_PATTERN = /([0-9a-f]+) [A-Z]+\0([^\0]+)\0/g;

/**
 * Returns the private files that a commit in `range` adds or changes, and teaches their values to `redactor`. It reads
 * each commit's changes, because the list of objects has only one path for a blob that was renamed.
 */
async function learnCommittedPrivateFiles(source: BundleSource, range: readonly string[]): Promise<string[]> {
	const { root, env, redactor } = source;
	const log = await runGit(root, [...LOG_ARGS, "-c", "--raw", "--no-abbrev", "-z", "--format=", ...range, "--"], {
		env,
	});
	const versions = [...log.matchAll(RAW_CHANGE_PATTERN)].flatMap(([, id = "", path = ""]) =>
		isPrivateFile(path) && /[^0]/.test(id) ? { id, path } : [],
	);
	const contents = await readObjects(source, versions);
	redactor.addPrivateFiles(
		versions.map(({ path }, index) => decodePrivateFile(path, Buffer.from(contents[index] ?? ""))),
	);
	return versions.map(({ path }) => path);
}

/** Resolves to the commits in `range`, newest first, and to the size of their log in bytes. */
async function readCommitDiffs({ root, env }: BundleSource, range: readonly string[]) {
	const boundary = crypto.randomUUID();
	const formatArgs = [`--format=${["", "%H", "%an <%ae>", "%B", ""].join(boundary)}`, "--encoding=UTF-8"];
	const log = await runGit(root, [...LOG_ARGS, ...DIFF_ARGS, ...formatArgs, ...range, "--"], {
		env,
		encoding: "latin1",
	});
	const fields = log.split(boundary).slice(1);
	const commitDiffs = Array.from({ length: fields.length / 4 }, (_, index): CommitDiff => {
		const [id = "", author = "", message = "", diff = ""] = fields.slice(4 * index, 4 * index + 4);
		const files = parseFileDiffs(diff);
		return { id, author: decodeLatin1AsUtf8(author), message: decodeLatin1AsUtf8(message).trimEnd(), files };
	});
	return { commitDiffs, logBytes: log.length };
}

/**
 * Creates a bundle in which `tip` is HEAD. `git bundle create` would need a ref, and would disclose the subjects of
 * `bases`.
 */
async function packBundle({ root, env }: BundleSource, tip: string, bases: readonly string[]): Promise<Buffer> {
	// The sparse object walk can include objects from the earlier history.
	const packArgs = ["pack-objects", "--quiet", "--stdout", "--revs", "--thin", "--delta-base-offset", "--no-sparse"];
	const input = `${[tip, ...bases.map((id) => `^${id}`)].join("\n")}\n`;
	const pack = await runGit(root, packArgs, { env, input, encoding: "latin1" });
	const signature = tip.length === 40 ? "# v2 git bundle" : "# v3 git bundle\n@object-format=sha256";
	return Buffer.from([signature, ...bases.map((id) => `-${id} `), `${tip} HEAD`, "", pack].join("\n"), "latin1");
}

interface Bundle {
	readonly bytes: Buffer;
	/** The hash of the newest commit. */
	readonly tip: string;
	readonly summary: CommitSummary;
	/** Oldest first. */
	readonly commitDiffs: readonly CommitDiff[];
	/** The number of bytes that count against MAX_PATCH_BYTES: the larger of the bundle and the commits' diffs. */
	readonly sizeBytes: number;
}

/** Bundles all of `range`, or resolves to the reason why it must not be sent. */
async function bundleRange(
	source: BundleSource,
	{ revisions, bases }: Extract<UnpushedRange, { kind: "unpushed" }>,
): Promise<Bundle | string> {
	const { root, env } = source;
	const [tip = ""] = revisions;
	const [objects, files] = await Promise.all([
		listObjectsInRange(root, revisions, env),
		listFilesInRange(root, revisions, env),
	]);
	const [privateFile] = files.some(isPrivateFile) ? await learnCommittedPrivateFiles(source, revisions) : [];
	if (privateFile) return `${formatPreview(privateFile, 200)} is a private file`;
	if (files.length > MAX_HANDOFF_FILES)
		return `they change ${files.length} files, and the limit is ${MAX_HANDOFF_FILES}`;
	if (sumObjectSizes(objects) > MAX_UNPACKED_BYTES) return TOO_LARGE_REASON;
	const [{ commitDiffs, logBytes }, bytes] = await Promise.all([
		readCommitDiffs(source, revisions),
		packBundle(source, tip, bases),
	]);
	const sizeBytes = Math.max(logBytes, bytes.length);
	if (sizeBytes > MAX_PATCH_BYTES) return TOO_LARGE_REASON;
	const subjects = commitDiffs
		.slice(0, MAX_COMMIT_SUBJECTS)
		.map(({ message }) => formatPreview(message.split("\n\n")[0] ?? "", 200));
	const summary = { count: commitDiffs.length, subjects, files };
	return (
		(await scanObjects(source, objects)) ?? { bytes, tip, summary, commitDiffs: commitDiffs.toReversed(), sizeBytes }
	);
}

export interface BundleResult {
	/** Undefined if there are no unpushed commits, or if all are withheld. */
	readonly bundle?: Bundle;
	readonly withheld: readonly WithheldItem[];
}

/** Bundles the unpushed commits up to the last first-parent ancestor of `commit` whose range passes all checks. */
async function bundleLongestPrefix(source: BundleSource, commit: string, remoteFilter: string): Promise<BundleResult> {
	const { root, env } = source;
	const withholdAll = (reason: string): BundleResult => ({
		withheld: [{ kind: "commits", name: "the unpushed commits", reason }],
	});
	const range = await findUnpushedRange(root, commit, remoteFilter, env);
	if (range.kind !== "unpushed") return range.kind === "empty" ? { withheld: [] } : withholdAll(range.reason);
	const wholeResult = await bundleRange(source, range);
	if (typeof wholeResult !== "string") return { bundle: wholeResult, withheld: [] };

	const tips: string[] = [];
	for (let id = commit; range.parentsById.has(id); id = range.parentsById.get(id)?.[0] ?? "") tips.unshift(id);
	// A binary search is valid, because a range that fails a check also fails it with more commits.
	let [passingIndex, failingIndex, reason] = [-1, tips.length - 1, wholeResult];
	let bundle: Bundle | undefined;
	while (failingIndex - passingIndex > 1) {
		const index = Math.floor((passingIndex + failingIndex) / 2);
		const prefix = await findUnpushedRange(root, tips[index] ?? "", remoteFilter, env);
		const result = prefix.kind === "unpushed" ? await bundleRange(source, prefix) : reason;
		if (typeof result === "string") [failingIndex, reason] = [index, result];
		else [passingIndex, bundle] = [index, result];
	}
	if (!bundle) return withholdAll(reason);
	const name = `the ${formatCount(range.parentsById.size - bundle.summary.count, "commit")} after ${bundle.tip.slice(0, 7)}`;
	return { bundle, withheld: [{ kind: "commits", name, reason }] };
}

/**
 * Bundles the commits up to `commit` that a teammate cannot fetch. If those on another remote than the project's cannot
 * be sent, the bundle builds on them, because the teammate may have access to that remote.
 */
export async function createBundle(source: BundleSource, commit: string | undefined): Promise<BundleResult> {
	if (!commit) return { withheld: [] };
	const [strictFilter = "", lenientFilter] = await listRemoteFilters(source.root);
	const strictResult = await bundleLongestPrefix(source, commit, strictFilter);
	const [obstacle] = strictResult.withheld;
	if (!obstacle || !lenientFilter) return strictResult;
	const range = await findUnpushedRange(source.root, commit, lenientFilter, source.env);
	const result = range.kind === "unpushed" ? await bundleRange(source, range) : undefined;
	if (range.kind === "unsendable" || typeof result === "string") return strictResult;
	const name = `the commits that are on another remote than ${strictFilter.split("=")[1]}`;
	return { bundle: result, withheld: [{ kind: "commits", name, reason: obstacle.reason }] };
}
