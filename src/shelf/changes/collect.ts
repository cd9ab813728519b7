// Collects the code to send with a handoff: a patch of the uncommitted changes and a bundle of the unpushed commits.

import { join } from "node:path";
import { queryGit, splitNulFields } from "../../git/exec.ts";
import { type GitStatus, listStatusPaths, readGitStatus } from "../../git/status.ts";
import type { Redactor } from "../../redaction/redactor.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { formatCount, formatPreview } from "../../utils/text.ts";
import { isCurrentUser, type ShelfContext } from "../context.ts";
import { describeCommit, describeCommits, formatFileList, type LabelledField } from "../format.ts";
import {
	type CodeChanges,
	getChangedPaths,
	getHandoffStatus,
	getSender,
	type Handoff,
	MAX_HANDOFF_FILES,
	MAX_PATCH_BYTES,
	sanitizeStoredPath,
} from "../handoff.ts";
import { createBundle, listFilesInRange } from "./bundle.ts";
import { isAncestorOfHead } from "./incoming-commits.ts";
import { isPatchApplied } from "./incoming-patch.ts";
import { readSnapshotDiffs, selectPatch } from "./patch.ts";
import { type CodeReview, EMPTY_CODE_REVIEW, parseFileDiffs, splitDiffByFile } from "./review.ts";
import {
	type CodeSnapshot,
	captureSnapshot,
	createAlternateEnv,
	findFilesChangedSince,
	readSnapshot,
} from "./snapshot.ts";
import {
	readWorkingTreeState,
	toWorkingTreeState,
	type WithheldItem,
	type WorkingTreeState,
	withTempDirectory,
} from "./working-tree.ts";

const MAX_LISTED_REASONS = 10;

/** The code that can be sent, and its description. */
export interface OutgoingCode {
	/** Undefined if the code that is already on the remote remains. */
	readonly code?: CodeChanges;
	/** The handoff fields that describe `code`. */
	readonly metadata?: Pick<Handoff, "commit" | "branch" | "files" | "commits" | "withheld">;
	/** The fields that are shown to the sender before confirmation. */
	readonly summaryFields: readonly LabelledField[];
	/** The fields that are shown after the send. */
	readonly reportFields: readonly LabelledField[];
	readonly review: CodeReview;
}

function describeWithheld(withheld: readonly WithheldItem[]): string {
	const groups = [...Map.groupBy(withheld, ({ reason }) => reason)];
	const formatNames = (items: readonly WithheldItem[]) => formatFileList(items.map(({ name }) => name));
	const lines = groups.slice(0, MAX_LISTED_REASONS).map(([reason, items]) => `${formatNames(items)}, since ${reason}`);
	const remainingItems = groups.slice(MAX_LISTED_REASONS).flatMap(([, items]) => items);
	if (remainingItems.length > 0) lines.push(formatNames(remainingItems));
	return lines.join("\n");
}

/** The code of a handoff that the user passes on. */
interface ReceivedCode extends Pick<Handoff, "commit"> {
	readonly patch?: Buffer;
}

/** Screens the snapshot in `directory`. The bundle and the patch share MAX_PATCH_BYTES, bundle first. */
async function screenSnapshot(
	root: string,
	snapshot: CodeSnapshot,
	directory: string,
	redactor: Redactor,
	received?: ReceivedCode,
): Promise<Required<OutgoingCode>> {
	const env = createAlternateEnv(directory);
	// The redactor learns from the private files of both parts before it screens the other one.
	const diffs = await readSnapshotDiffs(root, snapshot, env, redactor);
	const { bundle, withheld: withheldCommits } = await createBundle({ root, env, redactor }, snapshot.commit);
	const commit = bundle?.tip ?? snapshot.commit;
	const baselessFiles =
		commit === snapshot.commit ? [] : await listFilesInRange(root, [`${commit}..${snapshot.commit}`], env);
	// The received patch is already on the remote. Its diffs replace the user's withheld versions of the same files.
	const receivedPatch = (commit === received?.commit && received?.patch?.toString("latin1")) || "";
	const maxBytes = MAX_PATCH_BYTES - (bundle?.sizeBytes ?? 0);
	const { fileDiffs, withheld } = selectPatch(snapshot, diffs, { maxBytes, baselessFiles }, redactor);
	const unsentPaths = new Set([...withheld.map(({ name }) => name), ...baselessFiles]);
	const isUnsent = (file: string): boolean => unsentPaths.has(file) || snapshot.fileCount > MAX_HANDOFF_FILES;
	const retainedDiffs = [...splitDiffByFile(receivedPatch)].filter(([file]) => isUnsent(file));
	const sentDiffs = new Map([...retainedDiffs, ...fileDiffs]);
	const patchText = [...sentDiffs.values()].join("");
	if (patchText.length > MAX_PATCH_BYTES) {
		throw new Error(
			`Nothing was sent: with the received changes, the patch has ${patchText.length} bytes, and the limit is ${MAX_PATCH_BYTES}. Remove a large file.`,
		);
	}

	const review: CodeReview = {
		commits: bundle?.commitDiffs ?? [],
		files: parseFileDiffs(patchText),
		withheld: [...withheldCommits, ...withheld],
	};
	// Git's status also lists a file that equals HEAD and differs only in the index.
	const unsentFiles = snapshot.signatures.map(([file]) => file).filter(isUnsent);
	const files = [...new Set([...sentDiffs.keys(), ...unsentFiles])].slice(0, MAX_HANDOFF_FILES);
	const withheldFiles = files.filter((file) => !sentDiffs.has(file));
	const metadata = {
		commit,
		branch: snapshot.branch,
		files,
		commits: bundle?.summary,
		withheld: withheldFiles.length > 0 ? withheldFiles : undefined,
	};
	const allDiffs = [...review.commits.flatMap((commitDiff) => commitDiff.files), ...review.files];
	const binaryFiles = new Set(allDiffs.flatMap(({ path, isBinary }) => (isBinary ? path : [])));
	const sentFiles = formatFileList([...sentDiffs.keys()]);
	return {
		code: { patch: patchText ? Buffer.from(patchText, "latin1") : undefined, bundle: bundle?.bytes },
		metadata,
		review,
		summaryFields: [
			["Commit", describeCommit(metadata)],
			["Unpushed commits", describeCommits(bundle?.summary)],
			["Uncommitted work", sentFiles && `a patch of ${formatCount(sentDiffs.size, "file")}: ${sentFiles}`],
			["Binary files among them", formatFileList([...binaryFiles])],
			["Sent as you received them", formatFileList(retainedDiffs.map(([file]) => file))],
			["Withheld, NOT sent", describeWithheld(review.withheld)],
		],
		reportFields: [["Not sent", describeWithheld(review.withheld)]],
	};
}

/** Screens the checkout as it is now, through a temporary snapshot. */
function screenCheckout(
	root: string,
	state: WorkingTreeState,
	redactor: Redactor,
	received?: ReceivedCode,
): Promise<Required<OutgoingCode>> {
	return withTempDirectory(async (tempDirectory) => {
		const directory = join(tempDirectory, "snapshot");
		return screenSnapshot(root, await captureSnapshot(root, state, directory), directory, redactor, received);
	});
}

/** Adds `fields` to both the summary and the report of `outgoingCode`. */
function addNotices(outgoingCode: OutgoingCode, ...fields: LabelledField[]): OutgoingCode {
	const { summaryFields, reportFields } = outgoingCode;
	return { ...outgoingCode, summaryFields: [...summaryFields, ...fields], reportFields: [...reportFields, ...fields] };
}

/** Describes how the checkout's `state` differs from `saved`. Returns "" if it does not. */
function describeCheckoutChanges(
	saved: Pick<Handoff, "commit" | "branch">,
	state: WorkingTreeState,
	changedFiles: readonly string[],
): string {
	const hasHeadMoved = saved.commit !== state.commit || saved.branch !== state.branch;
	const clauses = [
		hasHeadMoved && `HEAD moved from ${describeCommit(saved) ?? "no commit"} to ${describeCommit(state)}`,
		changedFiles.length > 0 && `${formatFileList(changedFiles)} changed`,
	];
	return clauses.filter(Boolean).join("; ");
}

/**
 * Collects the code that a local handoff had when it was saved, and tells how the checkout has changed since. Without a
 * snapshot, as after a save by release 0.2.0, it collects the checkout's current code.
 */
export async function collectSavedCode(
	{ localStore }: ShelfContext,
	root: string,
	handoff: Handoff,
	redactor: Redactor,
): Promise<OutgoingCode> {
	const directory = localStore.getSnapshotDirectory(handoff.id);
	const screenStoredSnapshot = async () => {
		const snapshot = readSnapshot(directory);
		return snapshot && { snapshot, outgoingCode: await screenSnapshot(root, snapshot, directory, redactor) };
	};
	const [stored, state] = await Promise.all([
		screenStoredSnapshot().catch((error) => {
			throw new Error(
				`The saved code of handoff ${handoff.id} cannot be read: ${formatPreview(getErrorMessage(error), 300)}\nTo send the checkout's current code instead, delete ${directory}.`,
				{ cause: error },
			);
		}),
		readWorkingTreeState(root),
	]);
	if (stored) {
		const changes = describeCheckoutChanges(
			stored.snapshot,
			state,
			findFilesChangedSince(root, stored.snapshot, state),
		);
		const notice = `${changes}.\nThe handoff has its code as it was saved. To send the current code, save again.`;
		return addNotices(stored.outgoingCode, ["Since the save", changes && notice]);
	}
	const currentFiles = new Set(state.files);
	const changedFiles = [...currentFiles.symmetricDifference(new Set(handoff.files))];
	// Without a commit, git failed during the save or the repository was empty, so there is nothing to compare with.
	const changes = handoff.commit && describeCheckoutChanges(handoff, state, changedFiles);
	return addNotices(
		await screenCheckout(root, state, redactor),
		["Since the save", changes && `${changes}.`],
		["No snapshot", "this is the checkout's CURRENT code, which may be unrelated to the handoff."],
	);
}

/**
 * Returns whether the user has continued the work of the claimed `handoff` in the checkout at `root`. If not, the
 * checkout's changes are unrelated and must not replace the handoff's code.
 */
async function isContinuedInCheckout(
	context: ShelfContext,
	root: string,
	handoff: Handoff,
	patch: Buffer | undefined,
	status: GitStatus,
): Promise<boolean> {
	const { commit = "HEAD" } = handoff;
	if (handoff.commits && !(await isAncestorOfHead(root, commit))) return false;
	if (!patch || (await isPatchApplied(root, patch))) return true;
	const wasApplied = context.localStore.wasApplied(handoff.id);
	if (!wasApplied && !isCurrentUser(context, getSender(handoff).email)) return false;
	// The sender never applies the patch, so a pushed commit that changes its files may be a teammate's.
	const range = [`${commit}..`, ...(wasApplied ? [] : ["--not", "--remotes"])];
	const log = await queryGit(root, "log", "-z", "--name-only", "--format=", ...range, "--");
	const changedPaths = new Set([...listStatusPaths(status), ...splitNulFields(log ?? "")]);
	return getChangedPaths(handoff).some((path) => changedPaths.has(path));
}

/** Returns whether `continued`, which descends from the code of `handoff`, withholds a commit that contains some of it. */
function dropsReceivedCode(handoff: Handoff, { metadata, review }: Required<OutgoingCode>, head?: string): boolean {
	if (review.commits.some(({ id }) => id === handoff.commit)) return false;
	const hasWithheldCommits = review.withheld.some(({ kind }) => kind === "commits");
	if (handoff.commits) return hasWithheldCommits;
	return hasWithheldCommits && !metadata.commits && head !== handoff.commit && getChangedPaths(handoff).length > 0;
}

/**
 * Collects the code with which a team handoff is passed on: the checkout's if the work was continued there, and
 * otherwise the code that the handoff already has. `patch` is the handoff's patch.
 */
export async function collectForwardedCode(
	context: ShelfContext,
	root: string,
	handoff: Handoff,
	patch: Buffer | undefined,
	redactor: Redactor,
): Promise<OutgoingCode> {
	const keepReceivedCode = (reason: string, withheld: readonly WithheldItem[] = []): OutgoingCode =>
		addNotices(
			{ summaryFields: [], reportFields: [], review: { ...EMPTY_CODE_REVIEW, withheld } },
			["Code", `unchanged, since ${reason}`],
			["Withheld, NOT sent", describeWithheld(withheld)],
		);
	if (getHandoffStatus(handoff) !== "claimed")
		return keepReceivedCode("the handoff has not been taken.\nTo send later changes with it, take it first.");
	const status = await readGitStatus(root);
	if (!(await isContinuedInCheckout(context, root, handoff, patch, status))) {
		return keepReceivedCode(
			"the received code was not found in this checkout.\nTo send the checkout's code, save a new handoff and send that.",
		);
	}
	const continued = await screenCheckout(root, toWorkingTreeState(status), redactor, { commit: handoff.commit, patch });
	if (!dropsReceivedCode(handoff, continued, status.commit)) {
		const sentPaths = new Set(getChangedPaths({ ...handoff, ...continued.metadata }).map(sanitizeStoredPath));
		const omittedPaths = getChangedPaths(handoff).filter((path) => !sentPaths.has(path));
		return addNotices(continued, ["Received, but no longer included", formatFileList(omittedPaths)]);
	}
	const uncommittedWork = continued.review.files.map(({ path }) => ({
		name: path,
		reason: "it builds on those commits",
	}));
	return keepReceivedCode("your commits cannot be sent", [...continued.review.withheld, ...uncommittedWork]);
}
