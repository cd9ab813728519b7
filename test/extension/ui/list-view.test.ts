import { KeybindingsManager, TUI_KEYBINDINGS, visibleWidth } from "@earendil-works/pi-tui";
import { expect, test } from "vitest";
import { ListView, PagerView } from "../../../src/extension/ui/list-view.ts";
import { stripControlCharacters } from "../../../src/utils/text.ts";
import { createSeededRandom } from "../../support/random.ts";

const KEYS = { up: "\x1b[A", down: "\x1b[B", pageUp: "\x1b[5~", pageDown: "\x1b[6~", home: "\x1b[H", end: "\x1b[F" };

function createViewContext(height = 30, userBindings = {}) {
	const closedWith = [];
	return {
		closedWith,
		theme: { fg: (_, text) => text, bold: (text) => text },
		keybindings: new KeybindingsManager(TUI_KEYBINDINGS, userBindings),
		getHeight: () => height,
		close: (action) => closedWith.push(action),
	};
}

const createRow = (label, getPreview = () => `About ${label}`) => ({
	label,
	detail: "today",
	getPreview,
	actions: [{ key: "tui.select.confirm", label: "open", row: label }],
});
const createList = (context, rows, position = { filter: "", selectedIndex: 0 }) =>
	new ListView(context, "Title", rows, position);
const renderText = (view, width = 80) => stripControlCharacters(view.render(width).join("\n"));

test("ListView renders only the visible rows, and previews only the selected one", () => {
	const previewedIndexes = [];
	const rows = Array.from({ length: 1000 }, (_, index) =>
		createRow(`row ${index}`, () => `preview ${previewedIndexes.push(index)}`),
	);
	const view = createList(createViewContext(), rows);
	expect(renderText(view).match(/row \d+/g)).toHaveLength(9);
	view.handleInput(KEYS.pageDown);
	expect(renderText(view)).toMatch(/10\/1000[\s\S]*→ row 9 /);
	expect(previewedIndexes).toEqual([0, 9]);
});

test("ListView filters by every word, ignoring case and accents, and has no action without a match", () => {
	const context = createViewContext();
	const view = createList(
		context,
		["Größe der Datei", "Datei", "Café"].map((label) => createRow(label)),
	);
	for (const key of [..."DATEI grosse", "\r", "x", "\r"]) view.handleInput(key);
	expect(renderText(view)).toContain("Nothing matches the filter.");
	view.handleInput("\x1b");
	expect(context.closedWith.map((action) => action?.row)).toEqual(["Größe der Datei", undefined]);
});

test("ListView reopens at its position, limited to the remaining rows, and follows the user's keybindings", () => {
	const context = createViewContext(30, { "tui.select.confirm": "ctrl+o" });
	const rows = ["a1", "b", "a2"].map((label) => createRow(label));
	const view = createList(context, rows, { filter: "a2", selectedIndex: 5 });
	expect(renderText(view)).toMatch(/→ a2 [\s\S]*ctrl\+o open/);
	for (const key of ["\r", "\x0f"]) view.handleInput(key);
	expect(context.closedWith).toMatchObject([{ row: "a2" }]);
});

test("PagerView opens at the offset, and scrolls to both ends", () => {
	const text = Array.from({ length: 100_000 }, (_, index) => `line ${index}.`).join("\n");
	const view = new PagerView(createViewContext(), { title: "T", text, offset: text.indexOf("line 777."), actions: [] });
	expect(renderText(view)).toContain("line 777.");
	view.handleInput(KEYS.end);
	expect(renderText(view)).toMatch(/100%[\s\S]*line 99990\.[\s\S]*line 99999\./);
	view.handleInput(KEYS.home);
	expect(renderText(view)).toMatch(/\n line 0\./);
});

test("PagerView shows each word of long lines while it pages, and opens inside a long line", () => {
	const words = Array.from({ length: 600 }, (_, index) => `w${index}`);
	const text = `${words.slice(0, 500).join(" ")}\n\n${words.slice(500).join(" ")}`;
	const view = new PagerView(createViewContext(16), { title: "T", text, offset: text.indexOf("w400"), actions: [] });
	expect(renderText(view, 40)).toContain("w400");
	view.handleInput(KEYS.home);
	const pages = Array.from({ length: 60 }, () => [renderText(view, 40), view.handleInput(KEYS.pageDown)]);
	expect([...new Set(pages.join().match(/w\d+/g))]).toEqual(words);
});

test.each([1, 2, 3])("both views fit any terminal and print no control character of a text (seed %i)", (seed) => {
	const { nextInt, pick } = createSeededRandom(seed);
	const pieces = [
		"word ",
		"漢字",
		"👩‍👩‍👧",
		"e\u0301",
		"\t",
		"\n",
		"\r",
		"\x07",
		"\x1b[2J",
		"\x1b]0;x\x07",
		"\u202e",
		"\x9b",
	];
	const createText = () => Array.from({ length: nextInt(80) }, () => pick(pieces)).join("");
	for (let round = 0; round < 40; round++) {
		const [width, height] = [1 + nextInt(100), 20 + nextInt(30)];
		const context = createViewContext(height);
		const rows = Array.from({ length: 1 + nextInt(30) }, () => ({
			...createRow(createText(), createText),
			detail: createText(),
		}));
		const content = { title: createText(), text: createText(), offset: nextInt(50), actions: [] };
		for (const view of [createList(context, rows), new PagerView(context, content)]) {
			for (let step = 0; step < 5; step++) {
				view.handleInput(pick([...Object.values(KEYS), "w", `\x1b[200~${createText()}\x1b[201~`]));
				const lines = view.render(width);
				expect(lines.length).toBeLessThanOrEqual(height);
				expect(Math.max(...lines.map(visibleWidth))).toBeLessThanOrEqual(width);
				// Pi's own cursor and style sequences are expected.
				expect(lines.join("").replace(/\p{Cc}(?:\[\d*m|_pi:[^\p{Cc}]*\p{Cc})/gu, "")).not.toMatch(/[\p{Cc}\u202e]/u);
			}
		}
	}
});
