// Dialogs and session lookups shared by the commands and tool actions that use the shelf.

import { existsSync, readFileSync } from "node:fs";
import type { ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import type { Proposal } from "../../shelf/actions/proposal.ts";
import { formatCodeReview } from "../../shelf/changes/review.ts";
import { createShelfContext, type ShelfContext } from "../../shelf/context.ts";
import { formatAgeAndSender } from "../../shelf/format.ts";
import type { Handoff } from "../../shelf/handoff.ts";
import { ENTRY, getEntryData, getEntryRecord } from "../../transcript/pi/entries.ts";
import { parsePiSession } from "../../transcript/pi/files.ts";
import { formatPreview } from "../../utils/text.ts";
import type { Session } from "../session.ts";
import { listenForEscape } from "../ui/dialogs.ts";
import { runPager } from "../ui/list.ts";
import { refreshAfterShelfAction } from "./notifications.ts";

/** The maximum number of handoffs in a picker. */
export const MAX_CHOICES = 50;
/** In characters. Fits one line of an 80-column picker. */
const MAX_CHOICE_LENGTH = 75;
const REVIEW_CHOICE = "Read the code first";
const EDIT_CHOICE = "Read or edit the dossier first";

/**
 * Asks the user to confirm a send, and throws without a UI. The terminal preselects "No", so that a stray Enter sends
 * nothing. Only the terminal offers "edit", and only with `canEdit`. The terminal shows the code in a pager; over RPC,
 * it follows the summary.
 */
export async function confirmSend(
	ctx: ExtensionContext,
	{ question, summary, review }: Proposal,
	{ signal, canEdit }: { signal?: AbortSignal; canEdit?: boolean },
): Promise<"yes" | "no" | "edit"> {
	if (!ctx.hasUI)
		throw new Error(
			"Sending needs the user's confirmation, and Pi cannot ask in this mode. Send it from an interactive Pi.",
		);
	const codeText = review ? formatCodeReview(review) : "";
	if (ctx.mode !== "tui")
		return (await ctx.ui.confirm(question, `${summary}\n\n${codeText}`.trimEnd(), { signal })) ? "yes" : "no";
	const choices = ["No", ...(codeText ? [REVIEW_CHOICE] : []), ...(canEdit ? [EDIT_CHOICE] : []), "Yes"];
	for (;;) {
		const choice = await ctx.ui.select(`${question}\n\n${ctx.ui.theme.fg("text", summary)}`, choices, { signal });
		if (choice !== REVIEW_CHOICE) return choice === "Yes" ? "yes" : choice === EDIT_CHOICE ? "edit" : "no";
		await runPager(ctx, { title: "The code of this handoff", text: codeText, offset: 0, actions: [] });
	}
}

/** Formats a picker label: the title, then the age, the sender and the short id. */
export function formatHandoffChoice(handoff: Handoff): string {
	const suffix = `  (${formatPreview(formatAgeAndSender(handoff), 32)}, ${handoff.id.split("-")[1]})`;
	return formatPreview(handoff.title, MAX_CHOICE_LENGTH - suffix.length) + suffix;
}

const STATUS_KEY = "handoff-shelf";

/** Runs `dialog` with the wait status and its Esc listener suspended, so that the dialog receives Esc. */
export type DialogRunner = <Answer>(dialog: () => Promise<Answer>) => Promise<Answer>;

/**
 * Runs `operation` with a shelf context, and shows a wait status because a remote can be slow. Esc, `signal` or a
 * session shutdown aborts it.
 */
export async function runWithShelfContext<Result>(
	session: Session,
	ctx: ExtensionContext,
	operation: (shelfContext: ShelfContext, runDialog: DialogRunner) => Promise<Result>,
	signal = ctx.signal,
): Promise<Result> {
	const abortController = new AbortController();
	const interrupt = (): void => abortController.abort(new Error("Interrupted. Nothing was changed."));
	const showWaitStatus = (): (() => void) => {
		if (!session.isOpen) return () => {};
		ctx.ui.setStatus(STATUS_KEY, "Waiting for the shelf… (Esc interrupts)");
		// While the agent runs, Esc must reach Pi, which then aborts `ctx.signal`.
		const stopListening = ctx.isIdle() ? listenForEscape(ctx.ui, interrupt) : undefined;
		return () => {
			stopListening?.();
			if (session.isOpen) ctx.ui.setStatus(STATUS_KEY, undefined);
		};
	};
	let hideWaitStatus = showWaitStatus();
	const runDialog: DialogRunner = async (dialog) => {
		hideWaitStatus();
		try {
			return await dialog();
		} finally {
			hideWaitStatus = showWaitStatus();
		}
	};
	const unsubscribe = session.pi.on("session_shutdown", interrupt);
	signal?.addEventListener("abort", interrupt);
	try {
		return await operation(
			await createShelfContext(session.dataDirectory, ctx.cwd, "pi", {
				signal: abortController.signal,
				onWarning: (message) => session.notifyUser(message, "warning"),
			}),
			runDialog,
		);
	} finally {
		hideWaitStatus();
		unsubscribe();
		if (session.isOpen) refreshAfterShelfAction(session);
		signal?.removeEventListener("abort", interrupt);
	}
}

function findTakenId(entries: readonly SessionEntry[]): string | undefined {
	return entries.flatMap((entry) => getEntryData<{ id: string }>(entry, ENTRY.takenHandoff)?.id ?? []).at(-1);
}

/** Returns the id of the handoff last taken on this branch or, failing that, in an earlier session of the chain. */
export function findLastTakenId(ctx: ExtensionContext): string | undefined {
	const branch = ctx.sessionManager.getBranch();
	const currentSessionTakenId = findTakenId(branch);
	if (currentSessionTakenId) return currentSessionTakenId;
	const chain = branch.flatMap((entry) => getEntryRecord(entry) ?? []).at(-1)?.chain ?? [];
	for (const file of chain.toReversed().filter((chainFile) => existsSync(chainFile))) {
		const bytes = readFileSync(file);
		// Parse only files that have such an entry. The key is matched too, since another agent's file may name the type.
		const id = bytes.includes(`"customType":"${ENTRY.takenHandoff}"`) && findTakenId(parsePiSession([bytes]).entries);
		if (id) return id;
	}
	return undefined;
}

/** A session of another agent, listed in the picker after the handoffs. */
export interface SessionChoice {
	readonly label: string;
	readonly file: string;
}

const MAX_LISTED_PROBLEMS = 5;

/** Warns about the first `MAX_LISTED_PROBLEMS` of a listing's `problems`, if there are any. */
export function notifyListingProblems(session: Session, problems: readonly string[]): void {
	if (problems.length > 0) session.notifyUser(problems.slice(0, MAX_LISTED_PROBLEMS).join("\n"), "warning");
}
