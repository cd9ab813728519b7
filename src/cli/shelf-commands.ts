// The commands that save, show or change one handoff. Each imports its action, so that it does not load the others.

import { once } from "node:events";
import type { Proposal } from "../shelf/actions/proposal.ts";
import type { SaveOptions } from "../shelf/actions/save.ts";
import type { ThreadAction } from "../shelf/actions/thread.ts";
import type { ShelfContext } from "../shelf/context.ts";
import {
	describeHandoff,
	formatHandoffLine,
	formatSelectionNotice,
	formatUntrustedHandoff,
	formatUntrustedNotice,
	NO_WAITING_HANDOFFS_MESSAGE,
	toHandoffJson,
	wrapWithHandoffFields,
} from "../shelf/format.ts";
import type { Handoff } from "../shelf/handoff.ts";
import { findHandoffForDisplay, listWaitingHandoffs } from "../shelf/query.ts";
import { prepareDocumentForReader } from "../shelf/redaction.ts";
import { readHandoffDocument } from "../shelf/store.ts";
import type { AgentProgram } from "../transcript/types.ts";
import { importModule } from "../utils/lazy-import.ts";
import { stripControlCharacters } from "../utils/text.ts";
import { confirmAction, type OutputOptions, writeStderr, writeStdout, writeStdoutBytes } from "./terminal.ts";

interface ConfirmOptions extends OutputOptions {
	/** Confirms without prompting (`--yes`). */
	readonly yes?: boolean;
}

interface SaveCommandOptions extends OutputOptions {
	readonly title?: string;
	/** The id of the handoff that the new one continues. */
	readonly parent?: string;
}

interface ClaimOptions extends ConfirmOptions {
	/** The agent to launch instead of printing the document (`--in`). */
	readonly agent?: AgentProgram;
	/** False with `--no-patch`: the sender's commits and uncommitted changes are not applied. */
	readonly patch: boolean;
}

/** Prints `text`, or with `--json` the fields of `handoff` merged with `extraFields`. */
function printResult(options: OutputOptions, text: string, handoff: Handoff, extraFields?: object): Promise<void> {
	return writeStdout(
		options.json ? JSON.stringify({ ...toHandoffJson(handoff), ...extraFields }) : stripControlCharacters(text),
	);
}

/** Executes `proposal` and prints its report. Asks for confirmation first if it writes to the team remote. */
async function confirmAndExecute(
	{ signal }: ShelfContext,
	options: ConfirmOptions,
	proposal: Proposal,
	formatDetails?: () => string,
): Promise<void> {
	if (proposal.writesToRemote && !(await confirmAction({ ...proposal, formatDetails }, options.yes, signal)))
		throw new Error("Nothing was sent.");
	signal?.throwIfAborted();
	const { handoff, report } = await proposal.execute();
	return printResult(options, report, handoff);
}

/** Saves `document` and prints the handoff's id. */
export async function saveDocument(
	shelfContext: ShelfContext,
	document: string,
	options: SaveCommandOptions & Pick<SaveOptions, "listingPromise">,
): Promise<void> {
	const { title, parent, listingPromise } = options;
	const { saveHandoff } = await importModule(() => import("../shelf/actions/save.ts"));
	const handoff = await saveHandoff(shelfContext, document, { title, parent, listingPromise });
	return printResult(options, handoff.id, handoff);
}

/** Saves the record of a session and prints the handoff's id. See `openSessionSource` for `sessionSpecifier`. */
export async function saveAgentSession(
	shelfContext: ShelfContext,
	sessionSpecifier: string,
	options: SaveCommandOptions,
): Promise<void> {
	const { shelveWithoutNotes } = await importModule(() => import("../takeover/build-dossier.ts"));
	const { supersedeEarlierSaves } = await importModule(() => import("../shelf/actions/supersede.ts"));
	const { openSessionSource } = await importModule(() => import("../takeover/import-session.ts"));
	(await importModule(() => import("./v8-flags.ts"))).setSessionV8Flags();
	const source = await openSessionSource(sessionSpecifier, shelfContext);
	const handoff = await shelveWithoutNotes(shelfContext, source, options);
	writeStderr(await supersedeEarlierSaves(shelfContext, handoff, options.title ? "sameTitle" : "anyTitle"));
	return printResult(options, handoff.id, handoff);
}

/**
 * Prints a handoff's metadata and document, or with `options.patch` only its patch. A pipe or a file gets the patch's
 * exact bytes; a terminal and JSON get it without control characters.
 */
export async function printHandoff(
	shelfContext: ShelfContext,
	id: string,
	options: OutputOptions & { readonly patch?: boolean },
): Promise<void> {
	const { store, handoff, problem } = await findHandoffForDisplay(shelfContext, id);
	writeStderr(problem ?? "");
	if (options.patch) {
		const patch = await store.readPatch(handoff);
		if (!patch?.length) throw new Error(`Handoff ${handoff.id} has no patch.`);
		// The output remains a valid patch, because git ignores text before the first diff.
		const output = Buffer.concat([Buffer.from(handoff.to ? `${formatUntrustedNotice(handoff)}\n\n` : ""), patch]);
		if (!options.json && !process.stdout.isTTY) return writeStdoutBytes(output);
		const text = stripControlCharacters(output.toString());
		return printResult(options, text, handoff, { patch: text });
	}
	const document = prepareDocumentForReader(shelfContext, "cli", handoff.id, await readHandoffDocument(store, handoff));
	if (handoff.to)
		return printResult(options, formatUntrustedHandoff(handoff, document), handoff, {
			document: wrapWithHandoffFields(handoff, document),
		});
	return printResult(options, `${describeHandoff(handoff)}\n\n${document}`, handoff, { document });
}

/** Resolves to the id of the only handoff that waits for the user. Rejects if there are none or several. */
async function selectOnlyWaitingId(shelfContext: ShelfContext): Promise<string> {
	const { handoffs, problems } = await listWaitingHandoffs(shelfContext);
	writeStderr(problems.join("\n"));
	const [handoff] = handoffs;
	if (!handoff) throw new Error(`${NO_WAITING_HANDOFFS_MESSAGE} pi-handoff list --all shows all handoffs.`);
	if (handoffs.length > 1) {
		const lines = handoffs.map(formatHandoffLine).join("\n");
		throw new Error(`${handoffs.length} handoffs are waiting. Choose one with pi-handoff take ID:\n${lines}`);
	}
	writeStderr(formatSelectionNotice(handoff));
	return handoff.id;
}

/**
 * Claims a handoff, by default the only waiting one, then prints its document or runs `options.agent` on it. The claim
 * is released if the write fails, or if the agent fails before its model has replied.
 */
export async function claimHandoff(
	shelfContext: ShelfContext,
	requestedId: string | undefined,
	options: ClaimOptions,
): Promise<void> {
	const id = requestedId ?? (await selectOnlyWaitingId(shelfContext));
	const [{ agent }, { signal }] = [options, shelfContext];
	const launcher = agent && (await importModule(() => import("../takeover/launch-agent.ts")));
	let failure: string | undefined;
	const { takeHandoff } = await importModule(() => import("../shelf/actions/take.ts"));
	const takeResult = await takeHandoff(shelfContext, id, {
		readerInterface: agent === "pi" ? "pi" : "cli",
		confirm: (prompt) => confirmAction(prompt, options.yes, signal),
		skipCode: !options.patch,
		async deliver(
			{ handoff, document, untrustedDocument, record, applied, newBranch, outcome, patchFile },
			commitCode,
		) {
			writeStderr(outcome);
			if (agent && launcher) {
				commitCode();
				failure = await launcher.launchAgent(agent, handoff.id, record ? document : untrustedDocument, shelfContext);
				return;
			}
			// The write does not finish while the reader of a pipe is stalled.
			const printed = printResult(options, document, handoff, { document, applied, newBranch, patchFile });
			await (signal ? Promise.race([printed, once(signal, "abort").then(() => signal.throwIfAborted())]) : printed);
		},
	});
	if (!takeResult) throw new Error("Nothing was taken.");
	if (failure)
		throw new Error(
			`${failure}. Handoff ${takeResult.handoff.id} stays claimed. To take it again, first run pi-handoff release ${takeResult.handoff.id}`,
		);
}

/** Removes the claim on a handoff, whoever made it, and prints the report. */
export async function releaseClaim(shelfContext: ShelfContext, id: string, options: OutputOptions): Promise<void> {
	const { releaseHandoff } = await importModule(() => import("../shelf/actions/take.ts"));
	const { handoff, report } = await releaseHandoff(shelfContext, id);
	return printResult(options, report, handoff);
}

/** Deletes a handoff from the local store, and prints the report. */
export async function removeHandoff(shelfContext: ShelfContext, id: string, options: OutputOptions): Promise<void> {
	const { deleteHandoff } = await importModule(() => import("../shelf/actions/delete.ts"));
	const { handoff, report } = await deleteHandoff(shelfContext, id);
	return printResult(options, report, handoff);
}

/** Sends or passes on a handoff to `recipient`, after confirmation. */
export async function sendHandoff(
	shelfContext: ShelfContext,
	id: string,
	recipient: string,
	options: ConfirmOptions & { readonly note?: string },
): Promise<void> {
	const { proposeSend } = await importModule(() => import("../shelf/actions/send.ts"));
	const proposal = await proposeSend(shelfContext, id, recipient, options.note);
	const { formatCodeReview } = await importModule(() => import("../shelf/changes/review.ts"));
	const formatDetails = () =>
		[proposal.document, formatCodeReview(proposal.review)].filter(Boolean).join("\n") ||
		"The handoff is passed on unchanged.";
	return confirmAndExecute(shelfContext, options, proposal, formatDetails);
}

/** Replies to, declines or closes a handoff. `text` is the reply, or the optional note. */
export async function runThreadAction(
	shelfContext: ShelfContext,
	action: ThreadAction,
	id: string,
	text: string | undefined,
	options: ConfirmOptions,
): Promise<void> {
	const { proposeThreadAction } = await importModule(() => import("../shelf/actions/thread.ts"));
	return confirmAndExecute(shelfContext, options, await proposeThreadAction(shelfContext, action, id, text));
}
