// /sh-recover: inspects, resumes or discards the held prompts and dossier of an interrupted handoff.

import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import type { HandoffController } from "../extension/handoff/controller.ts";
import type { Host } from "../extension/host.ts";
import { filterCompletions, selectChoice } from "../extension/ui/dialogs.ts";
import { showUndeliveredPrompts } from "../extension/ui/recovery-notice.ts";
import { formatRecoverableSummary } from "../extension/ui/status.ts";
import { Journal } from "../queue/journal.ts";
import { type InterruptedHandoff, readInterruptedHandoff } from "../queue/recovery.ts";
import { formatCount, formatPreview, takeHead } from "../utils/text.ts";

const ACTIONS = [
	["inspect", "Show the interrupted handoffs and their held prompts"],
	["execute", "Finish the handoff, or deliver the held prompts"],
	["discard", "Delete the held prompts and the dossier"],
] as const;

/** The maximum number of characters shown of one prompt or damaged line. */
const MAX_DISPLAY_LENGTH = 20_000;

function formatSummary({ startedAt, prompts, dossier, damagedLines }: InterruptedHandoff): string {
	const contents = [
		formatRecoverableSummary(prompts.length, dossier !== undefined),
		damagedLines.length > 0 && formatCount(damagedLines.length, "damaged line"),
	];
	return `${startedAt.toLocaleString()}: ${contents.filter(Boolean).join(", ")}`;
}

function describeDamagedLines({ path, damagedLines }: InterruptedHandoff): string[] {
	return damagedLines.map(
		(line) =>
			`A line of ${path} is damaged and cannot be delivered. Its content: ${takeHead(line, MAX_DISPLAY_LENGTH)}`,
	);
}

function formatDetails(interruptedHandoff: InterruptedHandoff): string {
	const prompts = interruptedHandoff.prompts.map(
		({ text, images }, index) =>
			`${index + 1}. ${takeHead(text, MAX_DISPLAY_LENGTH)}${images.length > 0 ? ` (${formatCount(images.length, "image")})` : ""}`,
	);
	return [formatSummary(interruptedHandoff), ...prompts, ...describeDamagedLines(interruptedHandoff)].join("\n");
}

/** Prompts for a handoff, if there are several, and then for an action. Undefined on cancel. */
async function selectHandoffAndAction(
	ctx: ExtensionCommandContext,
	interruptedHandoffs: readonly InterruptedHandoff[],
): Promise<[InterruptedHandoff, string] | undefined> {
	const labels = interruptedHandoffs.map(
		(interruptedHandoff, index) => `${index + 1}. ${formatSummary(interruptedHandoff)}`,
	);
	const label = labels.length === 1 ? labels[0] : await selectChoice(ctx.ui, "Which interrupted handoff?", labels);
	const interruptedHandoff = interruptedHandoffs[labels.indexOf(label ?? "")];
	if (!interruptedHandoff) return undefined;
	const titleLines = [
		`The interrupted handoff of ${formatSummary(interruptedHandoff)}`,
		...interruptedHandoff.prompts.slice(0, 5).map(({ text }) => `  ${formatPreview(text, 70)}`),
		"Inspect: show the prompts in full.",
		`Execute: ${interruptedHandoff.dossier ? "finish the handoff, and " : ""}send the prompts to the agent.`,
		"Discard: delete all of it.",
	];
	const action = await selectChoice(ctx.ui, titleLines.join("\n"), ["Inspect", "Execute", "Discard"]);
	return action ? [interruptedHandoff, action.toLowerCase()] : undefined;
}

/** Passes the claimed `journal` to the controller, which completes the handoff or delivers its prompts. */
async function resumeHandoff(
	journal: Journal,
	ctx: ExtensionCommandContext,
	host: Host,
	controller: HandoffController,
): Promise<void> {
	// Re-read the journal: since it was listed, another Pi process may have delivered some prompts and exited.
	const interruptedHandoff = readInterruptedHandoff(journal.path);
	if (interruptedHandoff.damagedLines.length > 0)
		host.session.notifyUser(describeDamagedLines(interruptedHandoff).join("\n"), "warning");
	const isSessionEmpty = !ctx.sessionManager.getEntries().some(({ type }) => type === "message");
	// If this session is empty, reopen the one in which the prompts were typed, because they need its context.
	const sessionToReopen =
		isSessionEmpty &&
		interruptedHandoff.prompts.length > 0 &&
		interruptedHandoff.sessionFile !== ctx.sessionManager.getSessionFile()
			? interruptedHandoff.sessionFile
			: undefined;
	await controller.recover(journal, interruptedHandoff, sessionToReopen, ctx);
}

/** Runs `/sh-recover [inspect|execute|discard]`. As arguments, `execute` and `discard` apply to the oldest handoff. */
export async function runCommand(args: string, ctx: ExtensionCommandContext, host: Host): Promise<void> {
	const requestedAction = args.toLowerCase();
	if (requestedAction && !ACTIONS.some(([action]) => action === requestedAction))
		throw new Error(`Unknown action "${args}". Expected inspect, execute or discard.`);
	const interruptedHandoffs = showUndeliveredPrompts(host.session);
	const [oldest] = interruptedHandoffs;
	if (!oldest) return host.session.notifyUser("Nothing to recover in this project.");
	if (requestedAction === "inspect" || (!requestedAction && !ctx.hasUI))
		return host.session.notifyUser(interruptedHandoffs.map(formatDetails).join("\n\n"));
	const [interruptedHandoff, action] = requestedAction
		? [oldest, requestedAction]
		: ((await selectHandoffAndAction(ctx, interruptedHandoffs)) ?? []);
	if (!interruptedHandoff) return;
	if (action === "inspect") return host.session.notifyUser(formatDetails(interruptedHandoff));

	const controller = await host.loadController();
	if (action === "execute") controller.assertNotBusy();
	if (action === "execute" && interruptedHandoff.dossier && !ctx.isIdle())
		throw new Error("The agent is working. Resume the dossier when it has stopped.");
	const journal = Journal.claim(interruptedHandoff.path);
	showUndeliveredPrompts(host.session);
	if (!journal) throw new Error("Another Pi is already recovering this handoff.");
	if (interruptedHandoffs.length > 1)
		host.session.notifyUser(
			`Run /sh-recover again for ${formatCount(interruptedHandoffs.length - 1, "more interrupted handoff")}.`,
			"warning",
		);
	if (action === "execute") return resumeHandoff(journal, ctx, host, controller);
	journal.remove();
	host.session.notifyUser(`Discarded the interrupted handoff of ${formatDetails(interruptedHandoff)}`);
}

export async function getCompletions(prefix: string): Promise<AutocompleteItem[]> {
	return filterCompletions(prefix, ACTIONS);
}
