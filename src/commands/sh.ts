// /sh, /handoff and /sh-cancel: start or cancel a handoff.

import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import type { Host } from "../extension/host.ts";
import { filterCompletions } from "../extension/ui/dialogs.ts";
import { formatShHelp, parseShArguments, SH_FLAGS } from "../handoff/options.ts";
import { listTemplates } from "../templates/loader.ts";
import { importModule } from "../utils/lazy-import.ts";
import { formatCompactNumber } from "../utils/text.ts";

/** Runs `/sh`: starts a handoff, shows the help, or returns a side task's report. */
export async function runCommand(args: string, ctx: ExtensionCommandContext, host: Host): Promise<void> {
	const parsedArgs = parseShArguments(args);
	if (!("subcommand" in parsedArgs)) await host.startHandoff(parsedArgs, ctx);
	else if (parsedArgs.subcommand === "help") host.session.notifyUser(formatShHelp());
	else {
		host.assertNoHandoff();
		const { returnSideTask } = await importModule(() => import("../extension/chain.ts"));
		const { recordCurrentContext } = await importModule(() => import("../extension/hooks/withheld-entries.ts"));
		if (ctx.isIdle()) await recordCurrentContext(host.session, host.lastRequest);
		await returnSideTask(host.session, parsedArgs.remark);
	}
}

/** Completes flags, template names after `--template`, and model names after `--model`. */
export async function getCompletions(prefix: string, host: Host): Promise<AutocompleteItem[]> {
	const wordPrefix = /\S*$/.exec(prefix)?.[0] ?? "";
	const precedingText = prefix.slice(0, prefix.length - wordPrefix.length);
	if (/--template\s+$/.test(precedingText)) {
		return filterCompletions(
			wordPrefix,
			listTemplates(host.session.dataDirectory, host.session.ctx.cwd).map(({ name, owner }) => [name, owner]),
			precedingText,
		);
	}
	if (/--model\s+$/.test(precedingText)) {
		// Matches anywhere in the name, because users know a model by its id and not by its provider.
		const choices = host.session.ctx.modelRegistry
			.getAvailable()
			.map(({ provider, id, contextWindow }): [string, string] => [
				`${provider}/${id}`,
				`${formatCompactNumber(contextWindow)} tokens`,
			])
			.filter(([name]) => name.toLowerCase().includes(wordPrefix.toLowerCase()));
		return filterCompletions("", choices, precedingText);
	}
	// After the first flag, wait for a dash: an open list would consume the Enter key that submits the command.
	const parsedArgs = parseShArguments(precedingText);
	if (
		"subcommand" in parsedArgs ||
		parsedArgs.goal ||
		precedingText.includes("--note") ||
		(precedingText && !wordPrefix)
	)
		return [];
	return filterCompletions(
		wordPrefix,
		SH_FLAGS.filter(([flag]) => !precedingText.includes(flag)),
		precedingText,
	);
}

/** Runs `/handoff`, which is `/sh --edit`. */
export function runHandoffCommand(args: string, ctx: ExtensionCommandContext, host: Host): Promise<void> {
	return runCommand(`--edit ${args}`, ctx, host);
}

/** Runs `/sh-cancel`: cancels the running handoff and any notes that are being written in the background. */
export async function runCancelCommand(_args: string, _ctx: ExtensionCommandContext, host: Host): Promise<void> {
	const { controller, session, contextUsage, notesService } = host;
	const wasWriting = notesService?.cancel();
	if (wasWriting) contextUsage.suspend();
	if (controller && controller.phase !== "idle") controller.dispatch({ type: "cancel" });
	else session.notifyUser(wasWriting ? "Stopped writing the notes in the background." : "No handoff is running.");
}
