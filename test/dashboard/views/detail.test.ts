import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { renderChanges, splitPatch } from "../../../src/dashboard/views/changes.ts";
import { renderDocument } from "../../../src/dashboard/views/document.ts";
import { createTextArbitrary } from "../../shelf/samples.ts";
import { commitAll, createTestHome } from "../../shelf/support.ts";
import { writeFixture } from "../../support/home.ts";

test("splitPatch splits a git patch by file, including renamed, binary and unusually named files", () => {
	const home = createTestHome();
	commitAll(home, { "old.txt": "the same\n" });
	home.git("mv", "old.txt", "renamed ü.txt");
	writeFixture(join(home.project, "a b/c b/d.txt"), "diff --git a/x b/x\nrename to y\n");
	writeFixture(join(home.project, "größe.bin"), Buffer.from([0, 1]));
	home.git("add", "-A");
	expect(splitPatch(home.git("diff", "--cached", "--binary"))).toEqual([
		{ path: "a b/c b/d.txt", lines: ["@@ -0,0 +1,2 @@", "+diff --git a/x b/x", "+rename to y"] },
		{ path: "größe.bin", lines: [] },
		{ path: "renamed ü.txt", lines: [] },
	]);
});

test("renderChanges escapes any patch text and truncates a long patch", async () => {
	const handoff = { id: "20260101-00000000", files: [] };
	const fragments = [
		"\ndiff --git ",
		"\nrename to ",
		"\n@@",
		"\n+",
		"\n",
		"<img>",
		'"',
		"\\074",
		"\u001b]8;",
		"\u0007",
		" ",
	];
	await fc.assert(
		fc.property(fc.array(fc.constantFrom(...fragments), { size: "medium" }), (patch) => {
			const markup = `${renderChanges(handoff, patch.join(""))}`;
			const allowedTagPattern = /<\/?(p|code|span|details|summary|pre)( class="[a-z]*")?( open)? ?>/g;
			expect(markup.replace(allowedTagPattern, "")).not.toMatch(/[<>"]|[^\P{Cc}\n]/u);
		}),
		{ seed: 1, numRuns: 500 },
	);
	expect(`${renderChanges(handoff, `diff --git a/x b/x\n@@\n${"+a\n".repeat(6000)}`)}`).toContain("1001 more lines");
});

const PROPERTY_OPTIONS = { seed: 5, numRuns: 300 };

test("renderDocument emits only Markdown's own tags and links only to web URLs", async () => {
	const fragments = [
		"<script>",
		"</div>",
		"<img src=x ",
		"onerror=a>",
		"<!--",
		"<pre>",
		"<code>",
		"`",
		"```",
		"\n",
		"\n\n",
	];
	const links = ["[a](", "![a](", "javascript:b", "https://example.com/", '"', ")", "<", ">", "&#x3c;", "[a]: ", "[a]"];
	const allowedTagPattern =
		/<\/?(p|br|pre|code|blockquote|a)>|<p class="verbatim">|<code class="language-[^"<>]*">|<a href="https:[^"<>]*" rel="noreferrer">/g;
	await fc.assert(
		fc.property(createTextArbitrary(...fragments, ...links, " "), (text) => {
			expect(renderDocument(text).replace(allowedTagPattern, "")).not.toContain("<");
		}),
		{ ...PROPERTY_OPTIONS, numRuns: 2000 },
	);
	expect(renderDocument(`${">".repeat(20_000)} deep`)).toContain("deep");
	expect(renderDocument("_a*".repeat(100_000))).toContain("a");
	expect(renderDocument("*next*")).toBe("<p><em>next</em></p>\n");
});

test("renderChanges does not call a handoff unchanged if all of its files were withheld", () => {
	const markup = `${renderChanges({ id: "20260101-00000000", files: ["config.py"], withheld: ["config.py"] })}`;
	expect(markup).toContain("withheld, not sent");
	expect(markup).not.toContain("no changed files");
});
