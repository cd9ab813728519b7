// Shows a list with actions: as a component in the terminal, as Pi's dialogs over RPC, and as text without a UI.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Component } from "@earendil-works/pi-tui";
import { formatPreview } from "../../utils/text.ts";
import type { Session } from "../session.ts";
import { selectChoice } from "./dialogs.ts";
import {
	type KeyAction,
	type ListPosition,
	type ListRow,
	ListView,
	type PagerContent,
	PagerView,
	type ViewContext,
} from "./list-view.ts";

export interface ListAction<Result> extends KeyAction {
	/** A result ends the list. After undefined or an error, the list opens again. */
	run(): Promise<Result>;
}

export type ActionRow<Result = void> = ListRow<ListAction<Result>>;

interface ListOptions<Result> {
	readonly title: string;
	/** Called again after each action, which may have changed the rows. */
	getRows(): readonly ActionRow<Result>[];
}

/** In characters. The maximum length of a row's label in an RPC dialog. */
const MAX_CHOICE_LENGTH = 200;

/** Shows a component in place of the editor, and resolves to the action that closes it. */
function showView<Action>(
	{ ui }: ExtensionContext,
	createView: (context: ViewContext<Action>) => Component,
): Promise<Action | undefined> {
	return ui.custom<Action | undefined>((tui, theme, keybindings, close) => {
		const view = createView({ theme, keybindings, close, getHeight: () => tui.terminal.rows });
		// A session switch disposes of the component without resolving the promise, which would block the command forever.
		return Object.assign(view, { dispose: () => close(undefined) });
	});
}

/** Shows `text` in one of Pi's dialogs, with `actions` as its choices. */
async function selectAction<Action extends KeyAction>(
	{ ui }: ExtensionContext,
	text: string,
	actions: readonly Action[],
): Promise<Action | undefined> {
	const choice = await selectChoice(ui, text, [...actions.map(({ label }) => label), "back"]);
	return actions.find(({ label }) => label === choice);
}

/** Asks for a row and then for one of its actions. Resolves to undefined if the user cancels the first dialog. */
async function selectWithDialogs<Action extends KeyAction>(
	ctx: ExtensionContext,
	title: string,
	rows: readonly ListRow<Action>[],
): Promise<Action | undefined> {
	// A dialog identifies a choice by its text, which the number makes unique.
	const choices = rows.map(
		({ label, detail }, index) => `${index + 1}. ${formatPreview(label, MAX_CHOICE_LENGTH)} (${detail})`,
	);
	for (;;) {
		const row = rows[choices.indexOf((await selectChoice(ctx.ui, title, choices)) ?? "")];
		const action = row && (await selectAction(ctx, row.getPreview(), row.actions));
		if (!row || action) return action;
	}
}

/**
 * Shows a list and runs the selected actions, until one returns a result, the user closes the list or it has no rows.
 * Returns at once without a UI, where the caller prints the rows instead.
 */
export async function runList<Result>(
	session: Session,
	{ title, getRows }: ListOptions<Result>,
): Promise<Result | undefined> {
	const { ctx } = session;
	const position: ListPosition = { filter: "", selectedIndex: 0 };
	let result: Result | undefined;
	while (result === undefined && session.isOpen && ctx.hasUI) {
		const rows = getRows();
		if (rows.length === 0) break;
		const action = await (ctx.mode === "tui"
			? showView<ListAction<Result>>(ctx, (context) => new ListView(context, title, rows, position))
			: selectWithDialogs(ctx, title, rows));
		if (!action) break;
		await session.runAndReportErrors(async () => {
			result = await action.run();
		});
	}
	return result;
}

/** Shows a whole text, and resolves to the result of the action that the user selects, if any. */
export async function runPager<Result>(
	ctx: ExtensionContext,
	content: PagerContent<ListAction<Result>>,
): Promise<Result | undefined> {
	const action = await (ctx.mode === "tui"
		? showView<ListAction<Result>>(ctx, (context) => new PagerView(context, content))
		: selectAction(ctx, `${content.title}\n\n${content.text}`, content.actions));
	return action?.run();
}
