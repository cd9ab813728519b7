// Registers the slash commands. Each command's module is imported on first use.

import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import type { Host } from "../extension/host.ts";
import { SH_COMMAND_DESCRIPTION } from "../transcript/pi/entries.ts";
import { importModule } from "../utils/lazy-import.ts";

/** The exports of a command's module. */
interface CommandModule {
	/** Runs the command. The message of a thrown error is shown to the user. */
	runCommand(args: string, ctx: ExtensionCommandContext, host: Host): Promise<void>;
	/** Returns completions for `prefix`. Each item's `value` replaces the whole argument text. */
	getCompletions?(prefix: string, host: Host): Promise<AutocompleteItem[]>;
}

const COMMANDS: readonly [name: string, description: string, loadCommand: () => Promise<CommandModule>][] = [
	["sh", SH_COMMAND_DESCRIPTION, () => import("./sh.ts")],
	[
		"handoff",
		"Review the dossier in an editor, then hand off: /handoff [goal]",
		() =>
			import("./sh.ts").then(({ runHandoffCommand, getCompletions }) => ({
				runCommand: runHandoffCommand,
				getCompletions,
			})),
	],
	[
		"sh-cancel",
		"Cancel the running handoff",
		() => import("./sh.ts").then(({ runCancelCommand }) => ({ runCommand: runCancelCommand })),
	],
	[
		"sh-recover",
		"Review, send or discard the prompts that an interrupted handoff left",
		() => import("./sh-recover.ts"),
	],
	["sh-project-template", "Choose this project's handoff template", () => import("./sh-project-template.ts")],
	["sh-rules", "Show or change the pinned rules: /sh-rules [add TEXT|edit N|unpin N]", () => import("./sh-rules.ts")],
	[
		"sh-notes",
		"Review and correct the rules and numbered notes: /sh-notes [add TEXT|edit ID|drop ID]",
		() => import("./sh-notes.ts"),
	],
	["sh-search", "Search this and earlier sessions: /sh-search [--project] TEXT", () => import("./sh-search.ts")],
	[
		"sh-chain",
		"Show the chain of sessions, or move along it: /sh-chain [back|next|last]",
		() => import("./sh-chain.ts"),
	],
	["sh-config", "Show and change the handoff settings", () => import("./sh-config.ts")],
	[
		"takeover",
		"Continue a waiting handoff or another agent's session: /takeover [id|claude|codex|file]",
		() => import("./takeover.ts"),
	],
	["sh-reply", "Reply in a team handoff's thread: /sh-reply [id] text", () => import("./sh-reply.ts")],
];

/** Commands that run one at a time, in the order typed. */
const SERIALIZED_COMMANDS = ["sh", "handoff", "sh-cancel"];

export function registerCommands(host: Host): void {
	for (const [name, description, loadCommand] of COMMANDS) {
		host.session.pi.registerCommand(name, {
			description,
			getArgumentCompletions: async (prefix) => {
				// Errors, such as an invalid file, are ignored during completion and reported when the command runs.
				const items = await (await importModule(loadCommand)).getCompletions?.(prefix, host).catch(() => []);
				return items?.some(({ value }) => value.trim() !== prefix.trim()) ? items : null;
			},
			handler: async (args, ctx) => {
				const internalHandler = host.internalCommands.takeHandler(args);
				if (internalHandler) return internalHandler(ctx);
				if (!host.session.isOpen && name !== "sh-cancel") {
					return host.session.notifyUser(
						`/${name} came while the session was changing, and did not run. Run it again.`,
						"warning",
					);
				}
				const execute = async (): Promise<void> => (await importModule(loadCommand)).runCommand(args.trim(), ctx, host);
				// /sh-cancel is queued too, so that it sees a handoff that was typed just before it.
				await host.session.runAndReportErrors(
					SERIALIZED_COMMANDS.includes(name) ? () => host.enqueueCommand(execute) : execute,
				);
				await host.controller?.waitIfHeadless();
			},
		});
	}
}
