// Scores the redactor on a set of secret forms and harmless lines.
import { Redactor } from "../../src/redaction/redactor.ts";

/**
 * A text with `§` in place of the secret, and the secret. In both, `{hex:32}` expands to 32 random characters from that
 * alphabet.
 */
type Form = readonly [text: string, value: string];

export interface FormSet {
	readonly secrets: readonly Form[];
	readonly harmless: readonly string[];
}

export interface Score {
	readonly sampleCount: number;
	/** The masker's output for each failed sample. */
	readonly failures: string[];
}

const [DIGITS, LOWER] = ["0123456789", "abcdefghijklmnopqrstuvwxyz"];
const ALNUM = DIGITS + LOWER + LOWER.toUpperCase();
const ALPHABETS: Record<string, string> = {
	digits: DIGITS,
	hex: `${DIGITS}abcdef`,
	lower: LOWER,
	base36: DIGITS + LOWER,
	upper: DIGITS + LOWER.toUpperCase(),
	alnum: ALNUM,
	url: `${ALNUM}-_`,
	base64: `${ALNUM}+/`,
};

function expandPlaceholders(pattern: string, random: () => number): string {
	return pattern.replace(/\{([a-z\d]+):(\d+)\}/g, (placeholder, kind: string, length: string) => {
		const alphabet = ALPHABETS[kind];
		if (!alphabet) return placeholder;
		return Array.from({ length: Number(length) }, () => alphabet[Math.floor(random() * alphabet.length)]).join("");
	});
}

/** Returns true if `masked` contains six consecutive characters of `value` that are not part of the form's `text`. */
function isLeaked(text: string, value: string, masked: string): boolean {
	const substrings = Array.from({ length: Math.max(1, value.length - 5) }, (_, offset) =>
		value.slice(offset, offset + 6),
	);
	return substrings.some((substring) => masked.includes(substring) && !text.includes(substring));
}

/** Masks `samplesPerForm` random expansions of each form and of each harmless line. */
export function scoreMasking(set: FormSet, samplesPerForm: number, random: () => number): Record<keyof FormSet, Score> {
	const scoreItems = <Item>(items: readonly Item[], findFailure: (item: Item) => string | false): Score => ({
		sampleCount: items.length * samplesPerForm,
		failures: items.flatMap((item) => Array.from({ length: samplesPerForm }, () => findFailure(item) || []).flat()),
	});
	return {
		secrets: scoreItems(set.secrets, (form) => {
			const [text, value] = [expandPlaceholders(form[0], random), expandPlaceholders(form[1], random)];
			const masked = new Redactor().redactText(text.replace("§", () => value));
			return (isLeaked(text, value, masked) || !masked.includes("[masked]")) && masked;
		}),
		harmless: scoreItems(set.harmless, (pattern) => {
			const text = expandPlaceholders(pattern, random);
			const masked = new Redactor().redactText(text);
			return masked !== text && masked;
		}),
	};
}
