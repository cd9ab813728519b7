// Reads a handoff before it is claimed, and describes it and its conflicts for the confirmation prompt.

import { applyDocumentNotes } from "../../dossier/document-notes.ts";
import { readCheckoutPaths } from "../../git/checkout.ts";
import { queryGit } from "../../git/exec.ts";
import type { StoredRecord } from "../../transcript/record-format.ts";
import { collapseWhitespace, stripControlCharacters } from "../../utils/text.ts";
import { type IncomingCode, readIncomingCode } from "../changes/apply.ts";
import { findLocalChanges, readLocalState } from "../changes/incoming-patch.ts";
import { recoverCheckout } from "../changes/transaction.ts";
import { isCurrentUser, type ShelfContext } from "../context.ts";
import { validateDocument } from "../document.ts";
import { describeDrift } from "../drift.ts";
import {
	describeCommit,
	describeCommits,
	describeEvent,
	formatFields,
	formatFileList,
	type LabelledField,
	previewThread,
} from "../format.ts";
import { GitStore } from "../git-store.ts";
import {
	deriveStatus,
	getChangedPaths,
	getHandoffStatus,
	getInterfaceLabel,
	getSavedEvent,
	getSender,
	type Handoff,
	sanitizeStoredPath,
} from "../handoff.ts";
import { formatPerson } from "../identity.ts";
import { filterPathClaimingHandoffs } from "../news.ts";
import {
	assertSameProject,
	filterWaitingInProject,
	findHandoff,
	type LocatedHandoff,
	listAllHandoffs,
} from "../query.ts";
import { assertTakeable, readHandoffDocument } from "../store.ts";

const MAX_LISTED_OVERLAPS = 5;
const MAX_PREDECESSORS = 10;

/** Everything that is needed to take a handoff. It is read before the claim. */
export interface TakePlan extends LocatedHandoff {
	readonly document: string;
	/** The details that are shown to the user before confirmation. */
	readonly summary: string;
	/** Formatted warnings, such as a different HEAD or files that overlap with other work. */
	readonly warnings: string;
	/** The team handoffs that this one continues, oldest first. */
	readonly predecessors: readonly Handoff[];
	readonly code?: IncomingCode;
	/** Set only for a handoff that was saved from one of the user's own sessions. */
	readonly record?: StoredRecord;
	/** For a local handoff, what has changed since it was saved. Empty if nothing has. */
	readonly drift: string;
}

/** Describes how HEAD differs from the sender's commit. Resolves to undefined if they are equal or it has none. */
async function describeCommitMismatch({ cwd }: ShelfContext, { commit }: Handoff): Promise<string | undefined> {
	const headCommit = await queryGit(cwd, "rev-parse", "HEAD");
	if (!commit || commit === headCommit) return undefined;
	const resolvedCommit = await queryGit(cwd, "rev-parse", "--verify", "--quiet", `${commit}^{commit}`);
	const mismatch = resolvedCommit ? "differs from the sender's" : "lacks the sender's commit";
	return `${mismatch} ${commit.slice(0, 12)}${resolvedCommit ? "" : "; fetch it, or ask for it to be pushed"}`;
}

/** Returns a field for each of `otherHandoffs` that changes one of `files`, up to MAX_LISTED_OVERLAPS. */
function describeOverlaps(otherHandoffs: readonly Handoff[], files: readonly string[]): LabelledField[] {
	const changedFiles = new Set(files);
	const overlaps = otherHandoffs
		.map((other) => ({ other, files: getChangedPaths(other).filter((file) => changedFiles.has(file)) }))
		.filter(({ files }) => files.length > 0);
	const omittedCount = overlaps.length - MAX_LISTED_OVERLAPS;
	return [
		...overlaps
			.slice(0, MAX_LISTED_OVERLAPS)
			.map(
				({ other, files }): LabelledField => [
					`Overlaps with ${getHandoffStatus(other)} handoff ${other.id}`,
					formatFileList(files),
				],
			),
		["Overlaps with further handoffs", omittedCount > 0 ? `${omittedCount}` : undefined],
	];
}

/** Follows `parent` links, as long as each parent has a `continued` event that names its child. Oldest first. */
function findPredecessors(handoff: Handoff, allHandoffs: readonly Handoff[]): Handoff[] {
	const predecessors: Handoff[] = [];
	for (let child = handoff; predecessors.length < MAX_PREDECESSORS;) {
		const parent = allHandoffs.find(({ id }) => id === child.parent);
		if (!parent?.events.some(({ next }) => next === child.id)) break;
		predecessors.unshift(parent);
		child = parent;
	}
	return predecessors;
}

/** Validates a teammate's document, saves the code to the local store, and builds the summary and the warnings. */
async function planTeamTake(
	context: ShelfContext,
	teamStore: GitStore,
	handoff: Handoff,
	document: string,
): Promise<Omit<TakePlan, "record" | "drift">> {
	validateDocument(document);
	const { root, localStore } = context;
	const [patch, bundle, checkout] = await Promise.all([
		teamStore.readPatch(handoff),
		teamStore.readBundle(handoff),
		root ? readCheckoutPaths(root) : undefined,
	]);
	const recoveryNotice = checkout && (await recoverCheckout(checkout));
	if (recoveryNotice) context.addWarning(recoveryNotice);
	const localState = root && patch ? await readLocalState(root) : undefined;
	const code = checkout && (await readIncomingCode(checkout, handoff, { patch, bundle }, localStore, localState));
	const patchedFiles = code?.patch?.files.map(sanitizeStoredPath) ?? [];
	const files = [...new Set([...patchedFiles, ...getChangedPaths(handoff)])];
	const [allHandoffs, commitMismatch, localChanges] = await Promise.all([
		files.length > 0 || handoff.parent ? listAllHandoffs(context).then(({ handoffs }) => handoffs) : [],
		code?.commits ? undefined : describeCommitMismatch(context, handoff),
		root && !code?.patch?.isPresent ? findLocalChanges(root, files, localState) : [],
	]);
	const openHandoffs = new Set([
		...filterWaitingInProject(context, allHandoffs),
		...filterPathClaimingHandoffs(context, allHandoffs),
	]);
	const otherHandoffs = [...openHandoffs].filter(({ id }) => id !== handoff.id);
	const { status, statusEvent } = deriveStatus(handoff);
	const warnings = formatFields([
		["Addressed to someone else", status === "declined" || isCurrentUser(context, handoff.to) ? undefined : handoff.to],
		["Declined", status === "declined" ? describeEvent(statusEvent) : undefined],
		["This checkout", commitMismatch],
		[
			"Uncommitted work that was not sent",
			formatFileList(handoff.files.filter((file) => !patchedFiles.includes(file))),
		],
		["Overlaps with your own changes", formatFileList(localChanges)],
		...describeOverlaps(otherHandoffs, files),
	]);
	const details = formatFields([
		["From", formatPerson(getSender(handoff))],
		["Title", handoff.title],
		["Note", collapseWhitespace(handoff.note ?? "")],
		["Thread", previewThread(handoff)],
		["Commit", describeCommit(handoff)],
		["Unpushed commits", describeCommits(handoff.commits)],
		["Uncommitted work", formatFileList(patchedFiles)],
		["That work will not be applied, because", code?.patch?.rejectionReason],
	]);
	const summary = `${details}\n${warnings}`.trim();
	return {
		store: teamStore,
		handoff,
		document,
		code,
		warnings,
		summary,
		predecessors: findPredecessors(handoff, allHandoffs),
	};
}

/** Reads a handoff without claiming it. Rejects if it is claimed, closed, corrupt or belongs to another project. */
export async function planTake(context: ShelfContext, id: string): Promise<TakePlan> {
	const { store, handoff } = await findHandoff(context, id);
	assertSameProject(context, handoff, "Take");
	assertTakeable(handoff);
	const document = stripControlCharacters(await readHandoffDocument(store, handoff));
	const storedRecord = context.localStore.readRecordIfIntact(handoff.id);
	const record = storedRecord && applyDocumentNotes(storedRecord, document, Date.now());
	if (store instanceof GitStore)
		return { ...(await planTeamTake(context, store, handoff, document)), record, drift: "" };
	const drift = await describeDrift(context.root, handoff, record);
	const details = formatFields([
		["Title", handoff.title],
		["Saved", `by ${formatPerson(handoff.author)}, through ${getInterfaceLabel(getSavedEvent(handoff))}`],
	]);
	const summary = `${details}\n${drift}`.trim();
	return { store, handoff, document, record, drift, summary, warnings: "", predecessors: [] };
}
