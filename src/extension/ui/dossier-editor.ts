// The editor in which the user reviews a dossier.

import { ExtensionEditorComponent } from "@earendil-works/pi-coding-agent";
import type { TUI } from "@earendil-works/pi-tui";
import type { Session } from "../session.ts";

const TITLE = "Review the dossier. What you submit is handed off. Esc keeps the notes.";
/** The share of the terminal's rows that Pi's editor shows. */
const EDITOR_HEIGHT_SHARE = 0.3;
/** The rows of the dialog's frame and of Pi's footer. */
const RESERVED_ROW_COUNT = 15;
/** Matches the goal or the first section. The lines before it are instructions for the model. */
const FIRST_CONTENT_PATTERN = /^(?:\*\*(?:Your task|Goal)|##)/;

/** The private fields of Pi's editor, which has no API to move the cursor. */
interface EditorInternals {
	readonly editor?: { state?: { cursorLine: number; cursorCol: number }; scrollOffset?: number };
}

/** Returns a view of `tui` that overstates the terminal's height, so that the editor fills the screen. */
function createTallView(tui: TUI): TUI {
	const getRowCount = (): number => (tui.terminal.rows - RESERVED_ROW_COUNT) / EDITOR_HEIGHT_SHARE;
	const terminal = Object.create(tui.terminal, { rows: { get: getRowCount } });
	return new Proxy(tui, {
		get(target, key): unknown {
			const value = key === "terminal" ? terminal : Reflect.get(target, key);
			return typeof value === "function" ? value.bind(target) : value;
		},
	});
}

function openTerminalEditor({ ctx, pi }: Session, dossier: string): Promise<string | undefined> {
	const createEditor: Parameters<typeof ctx.ui.custom<string | undefined>>[0] = (tui, _theme, keybindings, done) => {
		const component = new ExtensionEditorComponent(
			createTallView(tui),
			keybindings,
			TITLE,
			dossier,
			done,
			() => done(undefined),
			undefined,
			pi.getSettings().externalEditor,
		);
		const { editor } = component as unknown as EditorInternals;
		if (editor?.state) {
			// The cursor is on the blank line before it, so that typing does not damage a heading.
			const cursorLine = dossier.split("\n").findIndex((line) => FIRST_CONTENT_PATTERN.test(line)) - 1;
			Object.assign(editor.state, { cursorLine: Math.max(0, cursorLine), cursorCol: 0 });
			// Rendering scrolls back to the cursor, which puts its line at the top.
			editor.scrollOffset = Number.POSITIVE_INFINITY;
		}
		return component;
	};
	return ctx.ui.custom(createEditor, { blocked: { kind: "question", message: TITLE } });
}

/** Opens `dossier` in an editor. Resolves to the submitted text, or undefined if it is blank or the user cancels. */
export async function reviewDossier(session: Session, dossier: string): Promise<string | undefined> {
	const { mode, ui } = session.ctx;
	const text = await (mode === "tui" ? openTerminalEditor(session, dossier) : ui.editor(TITLE, dossier));
	return text?.trim() ? text : undefined;
}
