import { lstatSync, mkdtempSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { applyRuleAddition, planRuleAddition } from "../../src/settings/context-file.ts";
import { createSeededRandom } from "../support/random.ts";

function createContextFile(content) {
	const directory = realpathSync(mkdtempSync(join(tmpdir(), "context-")));
	onTestFinished(() => rmSync(directory, { recursive: true }));
	const path = join(directory, "AGENTS.md");
	if (content !== undefined) writeFileSync(path, content);
	return path;
}

test.each([
	["a missing file", undefined, "- Use tabs.\n"],
	["a list", "- One.\n", "- One.\n- Use tabs.\n"],
	["a paragraph", "Text.\n", "Text.\n\n- Use tabs.\n"],
	["no final newline", "- One.", "- One.\n- Use tabs.\n"],
	["CRLF", "# A\r\n\r\nText.", "# A\r\n\r\nText.\r\n\r\n- Use tabs.\r\n"],
	["a byte-order mark", "\uFEFF- One.\n", "\uFEFF- One.\n- Use tabs.\n"],
	["a longer rule with the same start", "- Use tabs in Go.\n", "- Use tabs in Go.\n- Use tabs.\n"],
])("applyRuleAddition appends to %s", (_, content, expected) => {
	const path = createContextFile(content);
	applyRuleAddition(planRuleAddition(path, "Use tabs."));
	expect(readFileSync(path, "utf8")).toBe(expected);
});

test.each(["\uFEFF* use tabs\r\n", "# Style\nUse tabs.", "1. One.\n2. Use\n   tabs.\n"])(
	"planRuleAddition finds the rule in %j",
	(content) => expect(planRuleAddition(createContextFile(content), "Use tabs.")).toBeUndefined(),
);

test("a symbolic link stays one, and a link to a missing file is refused", () => {
	const [path, target] = [createContextFile(), createContextFile()];
	symlinkSync(target, path);
	expect(() => planRuleAddition(path, "Use tabs.")).toThrow(/link to a missing file/);
	writeFileSync(target, "");
	const addition = planRuleAddition(path, "Use tabs.");
	applyRuleAddition(addition);
	expect(addition.linkTarget).toBe(target);
	expect([lstatSync(path).isSymbolicLink(), readFileSync(target, "utf8")]).toEqual([true, "- Use tabs.\n"]);
});

test("planRuleAddition refuses a file that is not UTF-8", () => {
	const path = createContextFile(Buffer.from("\uFEFFText", "utf16le"));
	expect(() => planRuleAddition(path, "Use tabs.")).toThrow(/not UTF-8/);
});

test("any file keeps its bytes, and has the rule afterwards", () => {
	const { nextInt, pick } = createSeededRandom(1);
	const createText = (pieces) => Array.from({ length: nextInt(12) }, () => pick(pieces)).join("");
	const path = createContextFile();
	for (let round = 0; round < 300; round++) {
		const content = createText(["\uFEFF", "text", "- ", "# ", "\n", "\r\n", " ", "漢"]);
		const rule = `Rule${createText(["word", " ", "\n", "- ", "# ", "."])}`;
		writeFileSync(path, content);
		applyRuleAddition(planRuleAddition(path, rule));
		expect(readFileSync(path, "utf8").startsWith(content)).toBe(true);
		expect(planRuleAddition(path, rule), JSON.stringify([content, rule])).toBeUndefined();
	}
});
