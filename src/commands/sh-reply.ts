// /sh-reply: shows a team handoff's thread, or replies to, declines, closes or forwards the handoff.

import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import type { Host } from "../extension/host.ts";
import { findLastTakenId, formatHandoffChoice, MAX_CHOICES, runWithShelfContext } from "../extension/shelf/dialogs.ts";
import { type HandoffOperation, runHandoffOperation } from "../extension/shelf/tool-actions.ts";
import { selectChoice } from "../extension/ui/dialogs.ts";
import { createShelfContext, type ShelfContext } from "../shelf/context.ts";
import { NotFoundError } from "../shelf/errors.ts";
import { describeHandoff, formatHandoffSummary } from "../shelf/format.ts";
import type { Handoff } from "../shelf/handoff.ts";
import { markEventsSeen } from "../shelf/news.ts";
import { filterOpenThreads, findHandoffForDisplay, listTeamHandoffs, resolveHandoffId } from "../shelf/query.ts";

const USAGE = "/sh-reply [ID] [--decline | --done | --to WHO] TEXT";
const FLAGS = { "--decline": "Give it back to its sender", "--done": "Close it", "--to": "Pass it on to a teammate" };

function splitFirstWord(text: string): [word: string, remainingText: string] {
	const [, word = "", remainingText = ""] = /^(\S*)\s*(.*)$/s.exec(text) ?? [];
	return [word, remainingText];
}

/** Parses the flag and text in `args`. Returns undefined if `args` is empty, and throws on an unknown flag. */
function parseOperation(args: string): HandoffOperation | undefined {
	const [flag, text] = splitFirstWord(args);
	if (flag === "--decline" || flag === "--done") return { action: flag === "--done" ? "done" : "decline", text };
	if (flag === "--to") {
		const [to, note] = splitFirstWord(text);
		if (!to) throw new Error("--to needs an e-mail address or an @name.");
		return { action: "send", to, text: note };
	}
	if (flag === "--") return { action: "reply", text };
	if (flag.startsWith("--"))
		throw new Error(`Unknown flag ${flag}. Use ${USAGE}, with -- before a TEXT that starts with "--".`);
	return args ? { action: "reply", text: args } : undefined;
}

/**
 * Splits a leading handoff id from `text`. A short id is hexadecimal and can also be a word, such as "added", so it
 * counts only if it matches a handoff.
 */
async function parseLeadingId(
	shelfContext: ShelfContext,
	text: string,
): Promise<[id: string | undefined, remainingText: string]> {
	const [word, remainingText] = splitFirstWord(text);
	try {
		const id = await resolveHandoffId(shelfContext, word);
		// Every id starts with its date, so a prefix such as "2026" is treated as text.
		return word.includes("-") || id.includes(`-${word.toLowerCase()}`) ? [id, remainingText] : [undefined, text];
	} catch (error) {
		if ((error instanceof NotFoundError || /^20\d\d$/.test(word)) && !/^\d{8}-/.test(word)) return [undefined, text];
		throw error;
	}
}

async function selectHandoffId(
	ctx: ExtensionCommandContext,
	openHandoffs: readonly Handoff[],
): Promise<string | undefined> {
	const labels = openHandoffs.slice(0, MAX_CHOICES).map(formatHandoffChoice);
	if (!ctx.hasUI)
		throw new Error(`Pi cannot show a list in this mode. Give one of these ids: ${USAGE}\n${labels.join("\n")}`);
	return openHandoffs[labels.indexOf((await selectChoice(ctx.ui, "Which handoff?", labels)) ?? "")]?.id;
}

/** Runs `/sh-reply`. Without an id it uses the only open handoff, else the one last taken, else prompts for one. */
export async function runCommand(args: string, ctx: ExtensionCommandContext, { session }: Host): Promise<void> {
	const report = await runWithShelfContext(session, ctx, async (shelfContext, runDialog) => {
		let [id, remainingText] = await parseLeadingId(shelfContext, args);
		let operation = parseOperation(remainingText);
		if (!id && operation && operation.action !== "reply") {
			[id, remainingText] = await parseLeadingId(shelfContext, operation.text ?? "");
			operation = { ...operation, text: remainingText };
		}
		// Without an id, confirmation is required except for a reply that does not start like a mistyped id.
		const isConfirmed = id !== undefined || (operation?.action === "reply" && !/^(?=\S*\d)[0-9a-f]{4,8}\s/i.test(args));
		if (!id) {
			const { handoffs, problems } = await listTeamHandoffs(shelfContext);
			const openHandoffs = filterOpenThreads(shelfContext, handoffs);
			if (openHandoffs.length === 0)
				throw new Error(problems[0] ?? "You have no open handoff with a teammate in this project.");
			const lastTakenId = findLastTakenId(ctx);
			id = (openHandoffs.length === 1 ? openHandoffs[0] : openHandoffs.find((handoff) => handoff.id === lastTakenId))
				?.id;
			id ??= await runDialog(() => selectHandoffId(ctx, openHandoffs));
		}
		if (!id) return "Nothing was sent.";
		if (operation) return runHandoffOperation(session, { ctx, shelfContext, runDialog }, id, operation, isConfirmed);
		const { handoff } = await findHandoffForDisplay(shelfContext, id);
		markEventsSeen(shelfContext.dataDirectory, [handoff]);
		return describeHandoff(handoff);
	});
	session.notifyUser(report);
}

/** Completes flags and handoff ids. Uses the cached team listing, so a key press never waits for the network. */
export async function getCompletions(prefix: string, { session }: Host): Promise<AutocompleteItem[]> {
	const [, precedingText = "", wordPrefix = ""] = /^(\S+ )?(\S*)$/.exec(prefix) ?? [];
	if (wordPrefix.startsWith("-")) {
		const flags = Object.entries(FLAGS).filter(([flag]) => flag.startsWith(wordPrefix));
		return flags.map(([flag, description]) => ({ value: precedingText + flag, label: flag, description }));
	}
	const shelfContext = await createShelfContext(session.dataDirectory, session.ctx.cwd, "pi");
	return filterOpenThreads(shelfContext, (await shelfContext.getTeamStore())?.listCached() ?? [])
		.filter(({ id }) => id.startsWith(prefix) || id.includes(`-${prefix}`))
		.slice(0, MAX_CHOICES)
		.map((handoff) => ({ value: handoff.id, label: handoff.id, description: formatHandoffSummary(handoff) }));
}
