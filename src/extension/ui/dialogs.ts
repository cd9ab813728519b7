// Dialogs shown during a handoff, and input helpers for commands: the Esc listener, the idle check and completions.

import type { ExtensionContext, ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import { type AutocompleteItem, matchesKey } from "@earendil-works/pi-tui";
import { stripControlCharacters } from "../../utils/text.ts";

/** Like `ui.select`, but shows no control characters, which a file name or a setting may contain. */
export async function selectChoice(
	ui: ExtensionUIContext,
	title: string,
	choices: readonly string[],
): Promise<string | undefined> {
	const labels = choices.map(stripControlCharacters);
	const label = await ui.select(stripControlCharacters(title), labels);
	return label === undefined ? undefined : choices[labels.indexOf(label)];
}

/** Asks the user what to do after the writer replied WAIT with `reason`. */
export async function promptReadyOrWait(
	ui: ExtensionUIContext,
	reason: string,
	signal: AbortSignal,
): Promise<"ready" | "wait" | "cancel"> {
	const title = [
		`The model recommends waiting: ${reason}`,
		"Wait: the work continues here, and the model is asked again when it stops.",
		"Ready: hand off now.",
		"Cancel: stay in this session.",
	].join("\n");
	// "Wait" comes first because Pi preselects the first choice.
	const choice = await ui.select(title, ["Wait", "Ready", "Cancel"], { signal });
	return choice === "Ready" ? "ready" : choice === "Wait" ? "wait" : "cancel";
}

/** Asks whether to hand off without notes, after the writer has failed. */
export function confirmRecordOnly(ui: ExtensionUIContext, signal: AbortSignal): Promise<boolean> {
	const explanation =
		"The record has your messages, the pinned rules, the files and the commands, but no notes from the model.";
	return ui.confirm("Hand off with the record alone?", explanation, { signal });
}

/**
 * Calls `onEscape` when Esc is pressed, and consumes the key. Needed for work outside Pi's agent loop, which Pi does
 * not abort. Returns a function that removes the listener.
 */
export function listenForEscape(ui: ExtensionUIContext, onEscape: () => void): () => void {
	return ui.onTerminalInput((data) => {
		if (!matchesKey(data, "escape")) return undefined;
		onEscape();
		return { consume: true };
	});
}

/** Throws if the agent is working, with a message that tells the user to repeat `command` afterwards. */
export function assertAgentIdle(ctx: ExtensionContext, command: string): void {
	if (!ctx.isIdle()) throw new Error(`The agent is working. Let it finish, or press Esc, then ${command}.`);
}

/**
 * Returns the `[value, description]` choices that start with `prefix`, ignoring case. `precedingText` is the argument
 * text before `prefix`, and is prepended to each value.
 */
export function filterCompletions(
	prefix: string,
	choices: readonly (readonly [string, string])[],
	precedingText = "",
): AutocompleteItem[] {
	return choices
		.map((choice) => choice.map(stripControlCharacters) as [string, string])
		.filter(([value]) => value.toLowerCase().startsWith(prefix.toLowerCase()))
		.map(([value, description]) => ({ value: precedingText + value, label: value, description }));
}
