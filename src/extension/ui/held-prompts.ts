// Shows held prompts above the terminal's editor, as Pi shows its own queue, and returns them to the editor.

import { keyText } from "@earendil-works/pi-coding-agent";
import { Container, getKeybindings, isKeyRelease, TruncatedText } from "@earendil-works/pi-tui";
import type { HeldPrompt } from "../../queue/prompt-queue.ts";
import { formatCount, formatPreview } from "../../utils/text.ts";
import type { Session } from "../session.ts";

const MAX_VISIBLE_PROMPTS = 6;
/** In characters. More than the widest screen shows. */
const MAX_LINE_LENGTH = 400;
const TAKE_BACK_KEY = "app.message.dequeue";

/** Shows the newest `prompts` and then `hint` in the widget `key`, or removes the widget if there are none. */
export function showPromptList(
	{ ctx }: Session,
	key: string,
	prompts: readonly HeldPrompt[],
	{ label, hint }: { label: string; hint: string | undefined },
): void {
	if (ctx.mode !== "tui") return;
	const hiddenCount = prompts.length - MAX_VISIBLE_PROMPTS;
	const lines = [
		...(hiddenCount > 0 ? [`${label}: ${formatCount(hiddenCount, "earlier prompt")}`] : []),
		...prompts.slice(-MAX_VISIBLE_PROMPTS).map(({ text }) => `${label}: ${formatPreview(text, MAX_LINE_LENGTH)}`),
		...(hint ? [`↳ ${hint}`] : []),
	];
	const createWidget = (): Container => {
		const widget = new Container();
		for (const line of lines) widget.addChild(new TruncatedText(ctx.ui.theme.fg("dim", line), 1, 0));
		return widget;
	};
	ctx.ui.setWidget(key, prompts.length > 0 ? createWidget : undefined);
}

/**
 * Returns true if the editor can hold all of `prompt`. It has no images, an RPC client may have no editor, and another
 * extension's prompt would come back as the user's.
 */
export function canReturnToEditor({ ctx }: Session, { source, images }: HeldPrompt): boolean {
	return ctx.mode === "tui" && source === "typed" && images.length === 0;
}

/** Puts `prompts` before the text that is in the editor. */
export function prependToEditor({ ctx: { ui } }: Session, prompts: readonly HeldPrompt[]): void {
	ui.setEditorText([...prompts.map(({ text }) => text), ui.getEditorText()].filter(Boolean).join("\n\n"));
}

/** The list of the prompts that a running handoff holds. */
export class HeldPromptList {
	#stopListening: (() => void) | undefined;

	/** Lists `prompts`. With `onTakeBack`, Pi's key for editing queued messages selects the newest that can return. */
	update(session: Session, prompts: readonly HeldPrompt[], onTakeBack?: (prompt: HeldPrompt) => void): void {
		this.#stopListening?.();
		this.#stopListening = undefined;
		if (!session.isOpen) return;
		const newestPrompt = onTakeBack && prompts.findLast((prompt) => canReturnToEditor(session, prompt));
		const hint = newestPrompt && `${keyText(TAKE_BACK_KEY)} to edit the last one`;
		showPromptList(session, "handoff", prompts, { label: "Held", hint });
		if (!newestPrompt) return;
		this.#stopListening = session.ctx.ui.onTerminalInput((data) => {
			if (isKeyRelease(data) || !getKeybindings().matches(data, TAKE_BACK_KEY)) return undefined;
			// Deferred, because Pi would pass the same key to the listener that the next update adds.
			queueMicrotask(() => onTakeBack(newestPrompt));
			return { consume: true };
		});
	}
}
