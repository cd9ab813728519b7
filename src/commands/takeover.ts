// /takeover: continues a shelved handoff, or a session of another agent, in the current session.

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import type { Host } from "../extension/host.ts";
import { getNotesService } from "../extension/notes/service.ts";
import { pickHandoffOrSession } from "../extension/shelf/picker.ts";
import { type TakenHandoffDetails, takeIntoSession } from "../extension/shelf/take.ts";
import type { SessionTakeoverDetails } from "../extension/takeover.ts";
import { assertAgentIdle } from "../extension/ui/dialogs.ts";
import { createShelfContext } from "../shelf/context.ts";
import { formatHandoffSummary, NO_WAITING_HANDOFFS_MESSAGE } from "../shelf/format.ts";
import { identifyCheckout } from "../shelf/identity.ts";
import { filterWaitingForUser } from "../shelf/query.ts";
import { createTitleFormatter, describeSession } from "../takeover/import-session.ts";
import { ENTRY } from "../transcript/pi/entries.ts";
import { AGENT_PROGRAMS, findAgentProgram, listRecentSessions } from "../transcript/registry.ts";
import { importModule } from "../utils/lazy-import.ts";
import { formatPreview } from "../utils/text.ts";

const MAX_SESSIONS_PER_AGENT = 5;
/** In characters. Fits one line of an 80-column picker, including a " #2" suffix. */
const MAX_LABEL_LENGTH = 72;

/**
 * Lists other agents' recent sessions in this project, newest first. Duplicate labels get a number, because a picker
 * identifies a choice by its label.
 */
async function listSessionChoices(
	{ dataDirectory, ctx: { cwd } }: Host["session"],
	maxPerAgent = MAX_SESSIONS_PER_AGENT,
	programPrefix = "",
): Promise<{ label: string; file: string; program: string }[]> {
	const otherPrograms = AGENT_PROGRAMS.filter((program) => program !== "pi" && program.startsWith(programPrefix));
	if (otherPrograms.length === 0) return [];
	const { root = cwd } = await identifyCheckout(cwd);
	const formatTitle = createTitleFormatter(dataDirectory, cwd);
	const labelCounts = new Map<string, number>();
	return listRecentSessions(otherPrograms, root, maxPerAgent).map((session) => {
		const label = formatPreview(describeSession(session, formatTitle(session)), MAX_LABEL_LENGTH);
		const occurrence = (labelCounts.get(label) ?? 0) + 1;
		labelCounts.set(label, occurrence);
		return { ...session, label: occurrence > 1 ? `${label} #${occurrence}` : label };
	});
}

const MAX_COMPLETIONS = 20;

/** Returns true if `reference` is an agent name, a path or a session id. A handoff id has only one dash. */
function isSessionReference(reference: string, cwd: string): boolean {
	return (
		findAgentProgram(reference) !== undefined || /[./\\]|-.*-/.test(reference) || existsSync(resolve(cwd, reference))
	);
}

/** Runs `/takeover [ID|claude|codex|FILE]`. Without an argument it shows a picker. */
export async function runCommand(args: string, ctx: ExtensionCommandContext, host: Host): Promise<void> {
	// Terminals put quotes around a dragged file, and Pi's path completion adds a leading @.
	const reference = args.replace(/^@/, "").replace(/^(["'])(.+)\1$/, "$2");
	if (reference.startsWith("-"))
		throw new Error("/takeover has no flags. Expected a handoff id, claude, codex, a file, or no argument for a list.");
	// While the agent runs, the document would be queued. Esc discards the queue, but the claim would remain.
	assertAgentIdle(ctx, "/takeover");
	if (!ctx.model) throw new Error("No model is selected. Choose one with /model, then run /takeover again.");

	host.assertNoHandoff();

	const { session, settings } = host;
	const deliver = (content: string, details: TakenHandoffDetails | SessionTakeoverDetails) =>
		session.pi.sendMessage({ customType: ENTRY.document, content, display: true, details }, { triggerTurn: true });
	const takeSession = async (reference: string) => {
		const { takeOverSession } = await importModule(() => import("../extension/takeover.ts"));
		return takeOverSession(session, ctx, {
			reference,
			settings: await settings.load(),
			notesService: getNotesService(host),
			deliver,
		});
	};
	const takeHandoff = async (id: string) => {
		const sessionChoices = id ? [] : await listSessionChoices(session);
		const result = await takeIntoSession(session, ctx, { id, requestedBy: "user", sessionChoices, deliver });
		return result.outcome === "session" ? takeSession(result.choice.file) : result.outcome;
	};
	const takeFromPicker = async () => {
		const result = await pickHandoffOrSession(session, ctx, await listSessionChoices(session));
		if (result.outcome === "session") return takeSession(result.file);
		return result.outcome === "handoff" ? takeHandoff(result.id) : result.outcome;
	};
	const takeReferenced = reference && isSessionReference(reference, ctx.cwd) ? takeSession : takeHandoff;
	const outcome = await (!reference && ctx.mode === "tui" ? takeFromPicker() : takeReferenced(reference));
	if (outcome !== "taken")
		session.notifyUser(
			outcome === "none" ? `${NO_WAITING_HANDOFFS_MESSAGE} To save one: /sh --save GOAL` : "Nothing was taken.",
		);
	// Without a UI, Pi exits when the command returns, so wait for the agent's run to end.
	else if (!ctx.hasUI) await ctx.waitForIdle();
}

/** Completes handoff ids and agent names. Uses the cached team listing, so a key press never waits for the network. */
export async function getCompletions(prefix: string, host: Host): Promise<AutocompleteItem[]> {
	const shelfContext = await createShelfContext(host.session.dataDirectory, host.session.ctx.cwd, "pi");
	const knownHandoffs = [
		...(await shelfContext.localStore.list()).handoffs,
		...((await shelfContext.getTeamStore())?.listCached() ?? []),
	];
	const waitingHandoffs = filterWaitingForUser(shelfContext, knownHandoffs);
	const query = prefix.trim().toLowerCase();
	const handoffItems = waitingHandoffs
		.filter(({ id, title }) => id.includes(query) || title.toLowerCase().includes(query))
		.slice(0, MAX_COMPLETIONS)
		.map((handoff) => ({ value: handoff.id, label: handoff.id, description: formatHandoffSummary(handoff) }));
	const sessionChoices = await listSessionChoices(host.session, 1, query);
	return [
		...handoffItems,
		...sessionChoices.map(({ program, label }) => ({ value: program, label: program, description: label })),
	];
}
