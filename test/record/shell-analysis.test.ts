import * as fc from "fast-check";
import { expect, test } from "vitest";
import {
	analyzeShellCommand,
	findWriteTargets,
	hasSideEffect,
	startsBackgroundJob,
} from "../../src/record/shell-analysis.ts";

test.each([
	["a && b", { a: true, b: true }],
	["a; b", { a: false, b: true }],
	["set -e\na\nb", { a: true, b: true }],
	["a || b", { a: false, b: false }],
	["set -o pipefail; a | b", { a: true, b: true }],
	["timeout 60 env CI=1 a", { a: true }],
	["if a; then b; fi", { a: false, b: false }],
	["! a", { a: false }],
	["a &", { a: false }],
])("exit 0 of %j proves the success of the steps %j", (command, proven) => {
	expect(
		Object.fromEntries(analyzeShellCommand(command).steps.map((step) => [step.words[0], step.isCoveredByExitCode])),
	).toEqual(proven);
});

test("shell analysis ignores syntax in quotes and here-documents, and never throws", async () => {
	const noiseArbitrary = fc.string({ unit: fc.constantFrom(...'ab |&><;()$`"#\\\n{}') });
	await fc.assert(
		fc.property(noiseArbitrary, (text) => {
			expect(() => findWriteTargets(text)).not.toThrow();
			const command = `run '${text}' <<'END' > out.txt\n${text}\nEND`;
			expect([findWriteTargets(command), startsBackgroundJob(command), analyzeShellCommand(command).piped]).toEqual([
				["out.txt"],
				false,
				false,
			]);
		}),
		{ seed: 7, numRuns: 500 },
	);
	expect(() => findWriteTargets("( ".repeat(20_000))).not.toThrow();
});

test.each([
	["cargo test --release", false],
	["./target/release/app --help", false],
	["pip install --upgrade pip", false],
	["npm run db:migrate", true],
	["./scripts/pre-deploy.sh --release", true],
])("hasSideEffect(%j) is %s", (command, expected) => expect(hasSideEffect(command)).toBe(expected));
