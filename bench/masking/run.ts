// Measures the recall, the false positives and the speed of secret masking. See docs/benchmarks.md.
import { globSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Redactor } from "../../src/redaction/redactor.ts";
import { createSeededRandom } from "../../test/support/random.ts";
import { printMedianTimes } from "../support/timing.ts";
import { type Score, scoreMasking } from "./score.ts";
import { LAST_SET, TUNED_FORMS } from "./sets.ts";

const { redactText } = new Redactor();
const SAMPLES_PER_FORM = 100;
const MEGABYTE = 1_000_000;
const PACKAGES = "{@earendil-works,@anthropic-ai,@aws-sdk,google-auth-library,jose,openai,undici}";

const formatSuccessRate = ({ sampleCount, failures }: Score): string =>
	`${(100 - (100 * failures.length) / sampleCount).toFixed(1)}% of ${sampleCount / SAMPLES_PER_FORM}`;

for (const [name, set] of Object.entries({ tuned: TUNED_FORMS, "last set": LAST_SET })) {
	const { secrets, harmless } = scoreMasking(set, SAMPLES_PER_FORM, createSeededRandom(1).next);
	console.log(
		`${name}: masked ${formatSuccessRate(secrets)} forms of secrets, left intact ${formatSuccessRate(harmless)} harmless lines`,
	);
}

const sources = globSync(join(import.meta.dirname, `../../node_modules/${PACKAGES}/**/*.{js,ts,md}`))
	.filter((file) => statSync(file).isFile() && statSync(file).size < 300_000)
	.sort()
	.map((file) => readFileSync(file, "utf8"));
const maskCounts = sources.map((text) => redactText(text).split("[masked]").length - 1).filter(Boolean);
const code = sources.join("\n");
console.log(
	`source code: ${maskCounts.reduce((sum, count) => sum + count, 0)} masks in ${maskCounts.length} of ${sources.length} files, ${(code.length / MEGABYTE).toFixed(0)} MB`,
);

const { next } = createSeededRandom(2);
const generateTokenLog = (lineCount: number): string =>
	Array.from(
		{ length: lineCount },
		() => `GET /items?access_token=${next().toString(36).slice(2)}Zq9${next().toString(16).slice(2)}`,
	).join("\n");
const createScanAndMaskBenchmark = (text: string) => () => new Redactor().addText(text).redactText(text);
const rows = {
	"identify secrets in 2 MB of code": () => new Redactor().addText(code.slice(0, 2 * MEGABYTE)),
	"identify secrets in 20 MB of code": () => new Redactor().addText(code.slice(0, 20 * MEGABYTE)),
	"mask 2 MB of code": () => redactText(code.slice(0, 2 * MEGABYTE)),
	"identify and mask 4,000 different tokens": createScanAndMaskBenchmark(generateTokenLog(4000)),
	"identify and mask 40,000 different tokens": createScanAndMaskBenchmark(generateTokenLog(40_000)),
};
await printMedianTimes("Time", rows, 3);
