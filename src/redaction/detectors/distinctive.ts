// Selects the secrets that can be masked in any text, once their context has identified them in one.

import { stripControlCharacters, type TextRange } from "../../utils/text.ts";
import { isOrdinaryText, isPassphrase, isSecretVariableName } from "./classify.ts";
import { findSecretsByContext } from "./contexts.ts";
import { MAX_CLASSIFIED_LENGTH } from "./scan.ts";

/**
 * Returns true if the value in the range also occurs nearby as a user, database or host name, as in
 * `postgres://postgres:postgres@db`.
 */
function isAlsoResourceName(text: string, [start, end]: TextRange): boolean {
	const context = `${text.slice(Math.max(0, start - 200), start)}\n${text.slice(end, end + 200)}`;
	const pieces = context.split(text.slice(start, end));
	return pieces
		.slice(0, -1)
		.some((before) => /(?:(?:user|name|db|database|host)["']? ?[:=] ?["']?|:\/\/|\n@[\w.:-]*\/?)$/i.test(before));
}

/** Returns true if `value` is unlikely to occur in other text by chance, so that it can be masked everywhere. */
function isDistinctiveValue(value: string): boolean {
	return isPassphrase(value) || !(isOrdinaryText(value) || isSecretVariableName(value));
}

/** Returns the secrets that `rawText` identifies by context, except ordinary words and names. */
export function findDistinctiveSecrets(rawText: string): string[] {
	// Color escape sequences may separate a name from its value.
	const text = rawText.includes("\x1b") ? stripControlCharacters(rawText) : rawText;
	const values = new Set<string>();
	for (const range of findSecretsByContext(text)) {
		const value = text.slice(...range);
		if (
			!values.has(value) &&
			isDistinctiveValue(value.slice(0, MAX_CLASSIFIED_LENGTH)) &&
			!isAlsoResourceName(text, range)
		)
			values.add(value);
	}
	return [...values];
}
