// The terminal components of a list: the rows with a filter and a preview, and a pager for one row's whole text.

import type { Theme } from "@earendil-works/pi-coding-agent";
import {
	type Component,
	type Focusable,
	Input,
	type Keybinding,
	type KeybindingsManager,
	matchesKey,
	truncateToWidth,
	visibleWidth,
	wrapTextWithAnsi,
} from "@earendil-works/pi-tui";
import { collapseWhitespace, foldText, stripControlCharacters } from "../../utils/text.ts";

/** An action as the components see it: the keybinding that selects it, and its label in the hint line. */
export interface KeyAction {
	readonly key: Keybinding;
	readonly label: string;
}

export interface ListRow<Action extends KeyAction> {
	readonly label: string;
	/** Shown at the right edge, such as a date. The filter matches both `label` and `detail`. */
	readonly detail: string;
	readonly actions: readonly Action[];
	/** Called only for a selected row, so it may be slow. */
	getPreview(): string;
}

/** The filter and the selection. `ListView` updates it, so that the list can reopen as it was after an action. */
export interface ListPosition {
	filter: string;
	/** An index into the rows that match `filter`. */
	selectedIndex: number;
}

/** What a component needs from Pi. */
export interface ViewContext<Action> {
	readonly theme: Pick<Theme, "fg" | "bold">;
	readonly keybindings: Pick<KeybindingsManager, "matches" | "getKeys">;
	/** Returns the terminal's height in lines. */
	getHeight(): number;
	/** Closes the component with the selected action, or with undefined on cancel. */
	close(action: Action | undefined): void;
}

/** The lines of the terminal that a component leaves to Pi's footer and to the last notification. */
const RESERVED_LINE_COUNT = 6;
const MAX_VISIBLE_ROWS = 12;
const MAX_PREVIEW_LINES = 10;
/** In columns. In a narrower terminal, rows show no `detail`. */
const MIN_WIDTH_FOR_DETAIL = 50;
/** In characters. A longer line is split before it is wrapped, which bounds the time to render a frame. */
const MAX_LINE_LENGTH = 4000;
const LINE_PART_PATTERN = new RegExp(`.{1,${MAX_LINE_LENGTH}}`, "gsu");

const clamp = (value: number, max: number): number => Math.max(0, Math.min(value, max));
const toPrintableLine = (text: string): string => collapseWhitespace(stripControlCharacters(text));
/** Wraps `text` to fit between the margins of a frame of `width` columns. */
const wrapText = (text: string, width: number): string[] =>
	wrapTextWithAnsi(stripControlCharacters(text).replaceAll("\t", "   "), Math.max(2, width - 2));

/** Returns the distance that the key in `data` moves the selection, or undefined for any other key. */
function getScrollDistance({ keybindings }: ViewContext<never>, data: string, pageSize: number): number | undefined {
	const distances = [
		["tui.select.up", -1],
		["tui.select.down", 1],
		["tui.select.pageUp", -pageSize],
		["tui.select.pageDown", pageSize],
	] as const;
	return distances.find(([key]) => keybindings.matches(data, key))?.[1];
}

/** Closes the component if `data` is the cancel key or the key of one of `actions`. Returns true if it did. */
function closeOnKey<Action extends KeyAction>(
	{ keybindings, close }: ViewContext<Action>,
	data: string,
	actions: readonly Action[],
): boolean {
	const action = actions.find(({ key }) => keybindings.matches(data, key));
	if (!action && !keybindings.matches(data, "tui.select.cancel")) return false;
	close(action);
	return true;
}

/** Renders the key hints, on several lines if necessary. An action whose key the user has unbound is omitted. */
function renderHints(
	{ theme, keybindings }: ViewContext<never>,
	actions: readonly KeyAction[],
	width: number,
): string[] {
	const lines: string[] = [];
	for (const { key, label } of actions) {
		const [keyName] = keybindings.getKeys(key);
		if (!keyName) continue;
		const hint = `${theme.fg("dim", keyName)} ${theme.fg("muted", label)}`;
		const joinedLine = `${lines.at(-1)}  ${hint}`;
		if (lines.length > 0 && visibleWidth(joinedLine) <= width - 2) lines.splice(-1, 1, joinedLine);
		else lines.push(hint);
	}
	return lines;
}

/** Renders `title`, `counter` and `lines` between two borders. No line exceeds `width`. */
function renderFrame(
	{ theme }: ViewContext<never>,
	{ title, counter, lines }: { title: string; counter: string; lines: readonly string[] },
	width: number,
): string[] {
	const border = theme.fg("border", "─".repeat(width));
	const titleText = truncateToWidth(toPrintableLine(title), Math.max(1, width - counter.length - 4), "…");
	const heading = `${theme.fg("accent", theme.bold(titleText))}  ${theme.fg("muted", counter)}`;
	return [border, ...[heading, ...lines].map((line) => truncateToWidth(` ${line}`, width, "…")), border];
}

/** A list with a filter, a preview of the selected row and action keys. It renders only the visible rows. */
export class ListView<Action extends KeyAction> implements Component, Focusable {
	readonly capturesViewportInput = true;
	readonly #context: ViewContext<Action>;
	readonly #title: string;
	readonly #rows: readonly ListRow<Action>[];
	readonly #position: ListPosition;
	readonly #filterInput: Input;
	readonly #foldedTexts = new Map<ListRow<Action>, string>();
	readonly #previews = new Map<ListRow<Action>, string>();
	#matchingRows: readonly ListRow<Action>[];
	#pageSize = 1;

	constructor(context: ViewContext<Action>, title: string, rows: readonly ListRow<Action>[], position: ListPosition) {
		this.#context = context;
		this.#title = title;
		this.#rows = rows;
		this.#position = position;
		this.#filterInput = new Input({
			placeholder: "Type to filter",
			placeholderStyle: (text) => context.theme.fg("dim", text),
		});
		this.#filterInput.setValue(position.filter);
		this.#matchingRows = this.#filterRows();
		position.selectedIndex = clamp(position.selectedIndex, this.#matchingRows.length - 1);
	}

	get focused(): boolean {
		return this.#filterInput.focused;
	}

	set focused(isFocused: boolean) {
		this.#filterInput.focused = isFocused;
	}

	invalidate(): void {}

	handleInput(data: string): void {
		const position = this.#position;
		if (closeOnKey(this.#context, data, this.#matchingRows[position.selectedIndex]?.actions ?? [])) return;
		const distance = getScrollDistance(this.#context, data, this.#pageSize);
		if (distance === undefined) this.#editFilter(data);
		else position.selectedIndex = clamp(position.selectedIndex + distance, this.#matchingRows.length - 1);
	}

	render(width: number): string[] {
		const context = this.#context;
		const rows = this.#matchingRows;
		const { selectedIndex } = this.#position;
		const selectedRow = rows[selectedIndex];
		const closeAction = { key: "tui.select.cancel", label: "close" } as const;
		const hints = renderHints(context, [...(selectedRow?.actions ?? []), closeAction], width);
		// The other lines are two borders, the title, the filter and the two separators around the preview.
		const freeLineCount = context.getHeight() - RESERVED_LINE_COUNT - hints.length - 6;
		this.#pageSize = Math.max(1, Math.min(Math.ceil(freeLineCount / 2), MAX_VISIBLE_ROWS, this.#rows.length));
		const firstIndex = clamp(selectedIndex - Math.floor(this.#pageSize / 2), rows.length - this.#pageSize);
		const rowLines = selectedRow
			? rows.slice(firstIndex, firstIndex + this.#pageSize).map((row) => this.#renderRow(row, width - 2))
			: [context.theme.fg("muted", "  Nothing matches the filter.")];
		const previewHeight = clamp(freeLineCount - this.#pageSize, MAX_PREVIEW_LINES);
		const previewLines = selectedRow ? this.#renderPreview(selectedRow, width, previewHeight) : [];
		// The height is constant, so that the rows do not move when the selection or the filter changes.
		const padLines = (lines: string[], length: number): string[] => Array.from({ length }, (_, i) => lines[i] ?? "");
		const lines = [
			...this.#filterInput.render(Math.max(3, width - 2)),
			...padLines(rowLines, this.#pageSize),
			context.theme.fg("borderMuted", "─".repeat(Math.max(0, width - 2))),
			...padLines(previewLines, previewHeight + 1),
			...hints,
		];
		const counter = `${selectedRow ? selectedIndex + 1 : 0}/${rows.length}`;
		return renderFrame(context, { title: this.#title, counter, lines }, width);
	}

	#editFilter(data: string): void {
		this.#filterInput.handleInput(data);
		const value = this.#filterInput.getValue();
		const filter = stripControlCharacters(value);
		if (filter !== value) this.#filterInput.setValue(filter);
		if (filter === this.#position.filter) return;
		Object.assign(this.#position, { filter, selectedIndex: 0 });
		this.#matchingRows = this.#filterRows();
	}

	/** Returns the rows that contain every word of the filter, ignoring case and accents. */
	#filterRows(): readonly ListRow<Action>[] {
		const words = foldText(this.#position.filter).match(/\S+/g) ?? [];
		const getFoldedText = (row: ListRow<Action>): string =>
			this.#foldedTexts.getOrInsertComputed(row, ({ label, detail }) => foldText(`${label} ${detail}`));
		return this.#rows.filter((row) => words.every((word) => getFoldedText(row).includes(word)));
	}

	#renderRow(row: ListRow<Action>, width: number): string {
		const { theme } = this.#context;
		const detail =
			width < MIN_WIDTH_FOR_DETAIL ? "" : truncateToWidth(toPrintableLine(row.detail), Math.floor(width / 2), "…");
		const labelWidth = Math.max(1, width - visibleWidth(detail) - 4);
		const label = truncateToWidth(toPrintableLine(row.label.slice(0, MAX_LINE_LENGTH)), labelWidth, "…", true);
		const isSelected = row === this.#matchingRows[this.#position.selectedIndex];
		return `${isSelected ? theme.fg("accent", `→ ${label}`) : `  ${label}`}  ${theme.fg("muted", detail)}`;
	}

	#renderPreview(row: ListRow<Action>, width: number, height: number): string[] {
		const preview = this.#previews.getOrInsertComputed(row, () => row.getPreview().slice(0, MAX_LINE_LENGTH));
		const lines = wrapText(preview, width);
		return lines.length > height && height > 0 ? [...lines.slice(0, height), "…"] : lines.slice(0, height);
	}
}

export interface PagerContent<Action> {
	readonly title: string;
	readonly text: string;
	/** The offset in `text` that is visible at first. */
	readonly offset: number;
	readonly actions: readonly Action[];
}

/** A scrollable view of a text of any length. It wraps only the lines that it shows. */
export class PagerView<Action extends KeyAction> implements Component {
	readonly capturesViewportInput = true;
	readonly #context: ViewContext<Action>;
	readonly #content: PagerContent<Action>;
	readonly #lines: readonly string[];
	/** The first visible position: an index into `#lines`, and the number of its wrapped rows above the view. */
	#top: { lineIndex: number; rowOffset: number };
	/** Until the first render, the part of the top line that precedes `offset`. Its height depends on the width. */
	#initialPrefix: string | undefined;
	#pageSize = 1;

	constructor(context: ViewContext<Action>, content: PagerContent<Action>) {
		const splitLines = (text: string): string[] =>
			text.split("\n").flatMap((line) => (line.length > MAX_LINE_LENGTH && line.match(LINE_PART_PATTERN)) || line);
		this.#context = context;
		this.#content = content;
		this.#lines = splitLines(content.text);
		const precedingLines = splitLines(content.text.slice(0, content.offset));
		this.#top = { lineIndex: precedingLines.length - 1, rowOffset: 0 };
		this.#initialPrefix = precedingLines.at(-1);
	}

	invalidate(): void {}

	handleInput(data: string): void {
		if (closeOnKey(this.#context, data, this.#content.actions)) return;
		if (matchesKey(data, "home")) this.#top = { lineIndex: 0, rowOffset: 0 };
		else if (matchesKey(data, "end")) this.#top = { lineIndex: this.#lines.length, rowOffset: 0 };
		else this.#top.rowOffset += getScrollDistance(this.#context, data, this.#pageSize) ?? 0;
	}

	render(width: number): string[] {
		const context = this.#context;
		const { title, actions } = this.#content;
		const scrollActions = [
			{ key: "tui.select.down", label: "scroll" },
			{ key: "tui.select.pageDown", label: "next page" },
		] as const;
		const hints = renderHints(
			context,
			[...actions, ...scrollActions, { key: "tui.select.cancel", label: "back" }],
			width,
		);
		// The other lines are two borders, the title and the blank lines around the text.
		this.#pageSize = Math.max(1, context.getHeight() - RESERVED_LINE_COUNT - hints.length - 5);
		if (this.#initialPrefix !== undefined)
			this.#top.rowOffset += wrapText(this.#initialPrefix, width).length - 1 - Math.floor(this.#pageSize / 3);
		this.#initialPrefix = undefined;
		let page = this.#wrapPage(width);
		if (page.rows.length < this.#pageSize) {
			// The last page is filled from the end of the text.
			this.#top = { lineIndex: this.#lines.length, rowOffset: -this.#pageSize };
			page = this.#wrapPage(width);
		}
		const counter = `${Math.floor((100 * page.endIndex) / this.#lines.length)}%`;
		return renderFrame(context, { title, counter, lines: ["", ...page.rows, "", ...hints] }, width);
	}

	/** Normalizes `#top` to a row of the text. Returns the rows from there, and the index after their last line. */
	#wrapPage(width: number): { rows: string[]; endIndex: number } {
		const top = this.#top;
		const wrapLine = (index: number): string[] => wrapText(this.#lines[index] as string, width);
		while (top.rowOffset < 0 && top.lineIndex > 0) top.rowOffset += wrapLine(--top.lineIndex).length;
		top.rowOffset = Math.max(0, top.rowOffset);
		while (top.lineIndex < this.#lines.length && top.rowOffset >= wrapLine(top.lineIndex).length)
			top.rowOffset -= wrapLine(top.lineIndex++).length;
		const rows: string[] = [];
		let endIndex = top.lineIndex;
		while (endIndex < this.#lines.length && rows.length < top.rowOffset + this.#pageSize)
			rows.push(...wrapLine(endIndex++));
		return { rows: rows.slice(top.rowOffset, top.rowOffset + this.#pageSize), endIndex };
	}
}
