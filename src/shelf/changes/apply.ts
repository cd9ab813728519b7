// Brings a teammate's code into the local repository as one transaction, and describes the outcome.
// The commits are put on a new branch; the patch is applied to the working tree.

import { type CheckoutPaths, readHead } from "../../git/checkout.ts";
import { formatCount, stripControlCharacters, takeHead } from "../../utils/text.ts";
import type { ConfirmationPrompt } from "../actions/proposal.ts";
import { describeCommits, formatFields, formatFileList, type LabelledField } from "../format.ts";
import type { CodeChanges, Handoff } from "../handoff.ts";
import type { LocalStore } from "../local-store.ts";
import {
	assertSwitchable,
	chooseBranch,
	describeLocalWork,
	fetchCommits,
	hasBundlePrerequisites,
	type IncomingCommits,
	isAncestorOfHead,
	isShallowRepository,
	UNPUSHED_WORK,
} from "./incoming-commits.ts";
import {
	describeOverlap,
	findLocalChanges,
	inspectPatch,
	isPatchApplied,
	type LocalState,
	type PatchReview,
	readLocalState,
	reviewPatch,
} from "./incoming-patch.ts";
import { decodeLatin1AsUtf8 } from "./review.ts";
import { listChangedPaths, stageCode } from "./staging.ts";
import { type CheckoutTransaction, type CheckoutUpdate, CodeRejectedError, EMPTY_UPDATE } from "./transaction.ts";

const MAX_PREVIEW_LINES = 10;
const MAX_PREVIEW_LINE_LENGTH = 74;

interface IncomingPatch extends PatchReview {
	readonly bytes: Buffer;
	/** The path of the saved patch in the local store. */
	readonly path: string;
	/** True if the working tree already contains the changes, as after an earlier take or in the sender's checkout. */
	readonly isPresent: boolean;
}

/** A teammate's code that has been saved locally but not applied. */
export interface IncomingCode {
	readonly checkout: CheckoutPaths;
	readonly handoff: Handoff;
	readonly patch?: IncomingPatch;
	/** Undefined if the handoff has no commits, or if HEAD already contains them. */
	readonly commits?: IncomingCommits;
}

export interface ReceiveCodeResult {
	/** Whether the working tree now contains all of the handoff's code. */
	readonly applied: boolean;
	/** The name of the branch that was created for the sender's commits. */
	readonly newBranch?: string;
	/** Describes what was and was not applied. Empty if the handoff has no code. */
	readonly outcome: string;
}

/** Saves the patch and the bundle to `localStore`, and reviews the patch. Does not modify the repository. */
export async function readIncomingCode(
	checkout: CheckoutPaths,
	handoff: Handoff,
	{ patch, bundle }: CodeChanges,
	localStore: LocalStore,
	localState: LocalState | undefined,
): Promise<IncomingCode> {
	const [{ root }, { id, commit }] = [checkout, handoff];
	const commits =
		bundle && commit && !(await isAncestorOfHead(root, commit))
			? {
					bundlePath: localStore.saveCode(id, "bundle", bundle),
					files: handoff.commits?.files ?? [],
					branch: await chooseBranch(root, id, commit),
				}
			: undefined;
	if (!patch) return { checkout, handoff, commits };
	// A patch that is based on incoming commits cannot be compared with the current checkout.
	const { files, rejectionReason } = await (commits ? inspectPatch(root, patch) : reviewPatch(root, patch, localState));
	const isPresent = !commits && rejectionReason !== undefined && (await isPatchApplied(root, patch));
	const path = localStore.saveCode(id, "patch", patch);
	return {
		checkout,
		handoff,
		commits,
		patch: { files, rejectionReason: isPresent ? undefined : rejectionReason, bytes: patch, path, isPresent },
	};
}

/** Returns the first added and removed lines of `patch`, truncated to fit a dialog. */
function previewPatch(patch: Buffer): string {
	const lines = stripControlCharacters(patch.toString("utf8", 0, 20_000)).split("\n");
	const changedLines = lines.filter((line) => /^(?!--- )[+-]/.test(line)).slice(0, MAX_PREVIEW_LINES);
	return changedLines.map((line) => `\n${takeHead(line, MAX_PREVIEW_LINE_LENGTH)}`).join("");
}

async function describePrerequisiteFetch(root: string, commits: IncomingCommits): Promise<string | undefined> {
	if (await hasBundlePrerequisites(root, commits)) return undefined;
	const shallowClause = (await isShallowRepository(root)) ? "; it may deepen this shallow clone" : "";
	return `git fetch, for the pushed commits that they build on${shallowClause}`;
}

function describeCheckoutEffect(localWork: string | undefined, patch: IncomingPatch | undefined): string {
	if (patch?.rejectionReason) return "stays as it is, since the patch cannot be applied";
	if (localWork === UNPUSHED_WORK) return "stays as it is, unless those commits contain your unpushed ones";
	if (localWork) return `stays as it is, since it has ${localWork}`;
	// These checks need the commits, which are fetched only after the confirmation.
	const exception = "It stays as it is if the code fails a check, as a link or a submodule does.";
	return `switches to that branch${patch ? ", and gets the sender's uncommitted work" : ""}\n${exception}`;
}

/** Creates the prompt to confirm before the repository is modified. Resolves to undefined if nothing can be applied. */
export async function createCodePrompt({
	checkout,
	handoff,
	patch,
	commits,
}: IncomingCode): Promise<ConfirmationPrompt | undefined> {
	const patchFields: LabelledField[] = patch
		? [
				[
					`${commits ? "The patch" : "It"} changes ${formatCount(patch.files.length, "file")}`,
					formatFileList(patch.files),
				],
				["It begins", previewPatch(patch.bytes)],
				["The whole patch", patch.path],
			]
		: [];
	if (!commits) {
		if (!patch || patch.rejectionReason || patch.isPresent) return undefined;
		return {
			question: "Apply the sender's uncommitted work to your working tree?",
			summary: formatFields(patchFields),
		};
	}
	const [localWork, prerequisiteFetch] = await Promise.all([
		describeLocalWork(checkout, commits),
		describePrerequisiteFetch(checkout.root, commits),
	]);
	const summary = formatFields([
		["Commits", describeCommits(handoff.commits)],
		["First", prerequisiteFetch],
		["Your checkout", describeCheckoutEffect(localWork, patch)],
		...patchFields,
	]);
	return { question: `Put the sender's commits on a new branch, ${commits.branch.name}?`, summary };
}

/** How much of the code arrives. `reason` is a clause. */
type Delivery =
	| { readonly extent: "all" }
	/** The commits get their branch, and the working tree stays unchanged. */
	| { readonly extent: "branch"; readonly reason: string }
	| { readonly extent: "none"; readonly reason: string };

function describeDelivery({ commits, patch }: IncomingCode, delivery: Delivery): ReceiveCodeResult {
	const lines: string[] = [];
	if (commits) {
		const { name } = commits.branch;
		const fetchCommand = `git fetch --no-prune ${JSON.stringify(commits.bundlePath)} HEAD:${name}`;
		if (delivery.extent === "none")
			lines.push(`The sender's commits were not fetched, since ${delivery.reason}. To get them: ${fetchCommand}`);
		else {
			const checkoutOutcome =
				delivery.extent === "all"
					? "It is checked out."
					: `It was not checked out, since ${delivery.reason}. To check it out: git switch ${name}`;
			lines.push(`The sender's commits are on the new branch ${name}. ${checkoutOutcome}`);
		}
	}
	if (patch && delivery.extent === "all") {
		const verb = patch.isPresent ? "is already in your working tree" : "was applied";
		lines.push(`The sender's uncommitted work ${verb}: ${formatFileList(patch.files)}`);
	} else if (patch && delivery.extent !== "all") {
		const reason = patch.rejectionReason ?? (commits ? "it builds on those commits" : delivery.reason);
		lines.push(`The sender's uncommitted work was not applied, since ${reason}. The patch is in ${patch.path}`);
	}
	return {
		applied: lines.length > 0 && delivery.extent === "all",
		newBranch: delivery.extent === "none" ? undefined : commits?.branch.name,
		outcome: lines.join("\n"),
	};
}

/** Describes code that the user did not accept, or was not asked about. */
export function describeUnacceptedCode(code: IncomingCode | undefined): ReceiveCodeResult {
	if (!code) return { applied: false, outcome: "" };
	return describeDelivery(
		code,
		code.patch?.isPresent ? { extent: "all" } : { extent: "none", reason: "that was not confirmed" },
	);
}

/** Returns the message of a CodeRejectedError, and rethrows any other error. */
function getRejectionReason(error: unknown): string {
	if (error instanceof CodeRejectedError) return error.message;
	throw error;
}

/** Stages all of the code. Resolves to the function that moves it into the checkout, if that has not changed since. */
async function stageUpdate(
	transaction: CheckoutTransaction,
	{ checkout, commits, patch }: IncomingCode,
	signal?: AbortSignal,
): Promise<() => Promise<void>> {
	const { root } = checkout;
	const [head] = await Promise.all([readHead(root), commits && assertSwitchable(checkout, commits)]);
	if (patch?.rejectionReason) throw new CodeRejectedError("the patch cannot be applied");
	const request = { baseCommit: head.commit, commit: commits?.branch.commit, patch };
	const { fileChanges, baseIndex } = await stageCode(transaction, request, signal);
	const update: CheckoutUpdate = {
		...fileChanges,
		baseCommit: head.commit,
		branch: commits?.branch,
		previousHead: commits && { branch: head.branch },
	};
	return async () => {
		await transaction.lockIndex();
		const paths = new Set([...update.removedFiles, ...update.addedFiles.map(([path]) => path)]);
		const localState = await readLocalState(root);
		const overlappingFiles = await findLocalChanges(root, [...paths].map(decodeLatin1AsUtf8), localState);
		if (overlappingFiles.length > 0) throw new CodeRejectedError(describeOverlap(overlappingFiles));
		const { status, index } = localState;
		if (status.commit !== head.commit || status.branch !== head.branch || listChangedPaths(baseIndex, index).length > 0)
			throw new Error("another git command changed the checkout in the meantime");
		await transaction.apply(update);
	};
}

/**
 * Prepares the code in `transaction`, without changing the checkout. Resolves to the function that applies as much of
 * it as fits: everything, only the branch, or nothing. Both reject on a failure such as a full disk or a failing filter.
 */
export async function prepareCode(
	transaction: CheckoutTransaction,
	code: IncomingCode,
	signal?: AbortSignal,
): Promise<() => Promise<ReceiveCodeResult>> {
	const { checkout, commits } = code;
	// An earlier attempt of this process uses the same files, and its rollback may have failed.
	await transaction.rollBack();
	const fetchRejection = commits && (await fetchCommits(checkout.root, commits, signal).catch(getRejectionReason));
	if (fetchRejection) return async () => describeDelivery(code, { extent: "none", reason: fetchRejection });

	const applyBranchOnly = async (reason: string): Promise<ReceiveCodeResult> => {
		await transaction.rollBack();
		if (!commits) return describeDelivery(code, { extent: "none", reason });
		const { commit } = await readHead(checkout.root);
		await transaction.apply({ ...EMPTY_UPDATE, baseCommit: commit, branch: commits.branch });
		return describeDelivery(code, { extent: "branch", reason });
	};
	const applyUpdate = await stageUpdate(transaction, code, signal).catch(getRejectionReason);
	return async () => {
		const reason = typeof applyUpdate === "string" ? applyUpdate : await applyUpdate().catch(getRejectionReason);
		return reason ? applyBranchOnly(reason) : describeDelivery(code, { extent: "all" });
	};
}
