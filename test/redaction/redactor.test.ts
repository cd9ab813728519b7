import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { scoreMasking } from "../../bench/masking/score.ts";
import { TUNED_FORMS } from "../../bench/masking/sets.ts";
import { Redactor } from "../../src/redaction/redactor.ts";
import { createSeededRandom } from "../support/random.ts";

const redactor = new Redactor();
const { redactText } = redactor;
const PROPERTY_OPTIONS = { seed: 5, numRuns: 300 };

test("redactText masks the benchmark's secrets and leaves its harmless lines unchanged", () => {
	const { secrets, harmless } = scoreMasking(TUNED_FORMS, 5, createSeededRandom(3).next);
	expect(secrets.failures.length / secrets.sampleCount).toBeLessThan(0.005);
	expect(harmless.failures).toEqual([]);
});

test("redactText is idempotent, and no secret is detected in its output", () => {
	for (const [text, value] of TUNED_FORMS.secrets.filter(([, value]) => !value.includes("{"))) {
		const masked = redactText(text.replace("§", () => value));
		expect([redactText(masked), redactor.containsSecret(masked)]).toEqual([masked, false]);
	}
});

test("redactText gives the same result for CRLF and LF line endings", () => {
	for (const [text, value] of TUNED_FORMS.secrets.filter(([, value]) => !value.includes("{"))) {
		const unixText = `a\n${text.replace("§", () => value)}\nb\n`;
		expect(redactText(unixText.replace(/\r?\n/g, "\r\n"))).toBe(redactText(unixText));
	}
});

test("redactText finds a secret by its fingerprint in any surrounding text", async () => {
	const secretArbitrary = fc.stringMatching(/^[A-Z][a-z]{3,9}\d\d[a-z]{2,9}\d$/);
	await fc.assert(
		fc.property(secretArbitrary, fc.string({ unit: "grapheme" }), fc.string(), (value, prefix, suffix) => {
			const fingerprints = new Redactor().addText(`DB_PASSWORD=${value}`).getRecordFields().secrets;
			expect(fingerprints.join()).not.toContain(value.slice(0, 6));
			expect(new Redactor().addFingerprints(fingerprints).redactText(prefix + value + suffix)).not.toContain(value);
		}),
		PROPERTY_OPTIONS,
	);
});

test.each([
	["DB_PASSWORD=sunshine", "sunshine"],
	["POSTGRES_USER=shop_2027\nPOSTGRES_PASSWORD=shop_2027", "shop_2027"],
	["mysql://app:shop_2027@db/shop_2027", "shop_2027"],
	["DB_PASSWORD=base64Token", "base64Token"],
])("addText does not learn from %j that %s is a secret elsewhere", (text, word) => {
	expect(redactText(text)).toContain("[masked]");
	expect(new Redactor().addText(text).redactText(`keep ${word}`)).toBe(`keep ${word}`);
});

test.each(["docker run --name mongo -p 27017:27017 mongo", "after the login fix, run mkdir -p dist && make"])(
	"redactText does not treat the -p option in %j as a password",
	(text) => expect(redactText(text)).toBe(text),
);

test.each([
	["PASSWORD=$ecret99X", "PASSWORD=[masked]"],
	["PASSWORD='it''s-9xQ'", "PASSWORD='[masked]'"],
	["PASSWORD='it'\\''s-9xQ' ./run", "PASSWORD='[masked]' ./run"],
	["PASSWORD=$DB_PASS_01\nTOKEN=$sha256Hex\nPASS=$password12"],
	["sudo passwd deploy2"],
	["my passwd is deploy2", "my passwd is [masked]"],
])("redactText distinguishes a password from shell syntax in %j", (text, masked = text) =>
	expect(redactText(text)).toBe(masked),
);

test("a common default password is not detected as a secret that excludes a file", () => {
	expect(["postgres", "tangerine"].map((value) => redactor.containsSecret(`POSTGRES_PASSWORD=${value}`))).toEqual([
		false,
		true,
	]);
});

describe("redactText", () => {
	test.each([
		["export API_KEY=@", "k3y-value-0f-0urs"],
		['{"password": "@"}', "c0rrect-horse"],
		["curl -H 'Authorization: Bearer @'", "abcDEF123456ghiJKL"],
		["postgres://admin:@@db.example.com/app", "s3cr3tpass"],
		["use @ here", `sk-ant-oat01-${"aB3_".repeat(20)}`],
		["use @ here", `xoxb-${"1".repeat(12)}-${"aB3".repeat(8)}`],
		["use @ here", `SG.${"aB3".repeat(7)}x.${"cD4".repeat(14)}y`],
		["use @ here", `glpat-${"aB3-".repeat(5)}`],
		["https://hooks.slack.com/services/T01/B02/@", "aB3cD4eF5"],
		["use @ here", `AKIA${"Q7".repeat(8)}`],
		["-----BEGIN RSA PRIVATE KEY-----\n@\n", "MIIEowIBAAKCAQEA".repeat(4)],
	])("masks the secret in %j", (template, secret) => {
		const masked = redactText(template.replace("@", secret));
		expect(masked).toContain("[masked]");
		expect(masked).not.toContain(secret.slice(-8));
	});

	test.each([
		"const token = readToken2(file);",
		"max_tokens: 10000000",
		"password: string;",
		"API_KEY=$FROM_THE_SHELL1",
		"commit 83378aa5d1c2b3e4f5a6b7c8d9e0f1a2b3c4d5e6",
	])("leaves %j unchanged", (text) => expect(redactText(text)).toBe(text));
});
