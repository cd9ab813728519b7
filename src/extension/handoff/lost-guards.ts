// Protects against a guard, which is another extension's restriction on tool calls, that a session switch may have
// reset.

import { readFileSync } from "node:fs";
import type { Session } from "../session.ts";

/** The guards that may have existed only in memory. */
export interface LostGuards {
	/** Their commands, as in "/lock or /unlock". */
	readonly commands: string;
	/** True if the user ran one of those commands in the old session, so that a guard was probably on. */
	readonly wasUsed: boolean;
}

/** Pi does not expose an extension's memory, so this is a heuristic: its main file neither writes nor reads entries. */
function keepsStateInMemory(path: string): boolean {
	try {
		return !/\b(appendEntry|getEntries|getBranch)\b/.test(readFileSync(path, "utf8"));
	} catch {
		// Extensions that are built into Pi, or into a program that embeds Pi, have no source file.
		return false;
	}
}

/** Call it while the old session is open. */
export function findLostGuards({ hooks }: Session): LostGuards | undefined {
	const guards = hooks.listToolGuards().filter(({ path }) => keepsStateInMemory(path));
	if (guards.length === 0) return undefined;
	const commands = guards.flatMap(({ commandNames }) => commandNames.map((name) => `/${name}`)).join(" or ");
	return { commands, wasUsed: guards.some(({ wasUsed }) => wasUsed) };
}

/** Returns the warning for the new session. */
export function describeLostGuards({ commands, wasUsed }: LostGuards): string {
	const warning = `Pi restarted the other extensions. If ${commands} kept a guard only in memory, set it again.`;
	return wasUsed ? `${warning} No tool runs until your next prompt.` : warning;
}

/**
 * Blocks all tools in the new session until the user sends a prompt. `isHeld` returns true while held prompts are being
 * delivered, which do not count, because they were typed before the warning.
 */
export function blockToolsUntilPrompt({ pi }: Session, { commands }: LostGuards, isHeld: () => boolean): void {
	const reason = `Not run: the handoff may have reset a guard. The user must check ${commands}, and then tell you to go on.`;
	const subscriptions = new DisposableStack();
	subscriptions.defer(pi.on("tool_call", () => ({ block: true, terminate: true, reason })));
	subscriptions.defer(
		pi.on("input", ({ source }) => {
			if (source !== "extension" && !isHeld()) subscriptions.dispose();
		}),
	);
}
