// Tracks the values that were identified as secrets, and finds them again where no context identifies them.

import { createHash } from "node:crypto";
import type { TextRange } from "../utils/text.ts";
import { findDistinctiveSecrets } from "./detectors/distinctive.ts";

/** The text that replaces a secret. */
export const SECRET_MARKER = "[masked]";

/**
 * The number of characters that the rolling hash covers. A shorter value counts as ordinary text and is not tracked.
 */
const PREFIX_LENGTH = 6;
const PREFIX_HASH_BITS = 18;
/** Adds a character to the hash. It is shifted out again after `PREFIX_LENGTH` more characters. */
const updateRollingHash = (hash: number, code: number): number =>
	((hash << (PREFIX_HASH_BITS / PREFIX_LENGTH)) ^ (Math.imul(code, 0x9e3779b1) >>> 24)) & ((1 << PREFIX_HASH_BITS) - 1);

function hashPrefix(secret: string): number {
	let hash = 0;
	for (let position = 0; position < PREFIX_LENGTH; position++)
		hash = updateRollingHash(hash, secret.charCodeAt(position));
	return hash;
}

const MAX_FINGERPRINTS = 300;

/** Returns `LENGTH.PREFIX_HASH.DIGEST`. Fingerprints are stored in records, so this format must not change. */
export function fingerprintSecret(secret: string): string {
	const digest = createHash("sha256").update(`pi-handoff:${secret}`).digest("base64url").slice(0, 11);
	return `${secret.length}.${hashPrefix(secret)}.${digest}`;
}

/**
 * A set of secrets that were identified by their context, held as values or as fingerprints. `findRanges` takes one
 * pass over a text regardless of the number of secrets.
 */
export class KnownSecrets {
	readonly #values = new Set<string>();
	readonly #fingerprints = new Set<string>();
	/** The lengths of the secrets, by the hash of their first `PREFIX_LENGTH` characters. */
	readonly #lengthsByPrefixHash = new Map<number, Set<number>>();

	/** Adds `value`, and returns true if it is new. A value shorter than `PREFIX_LENGTH` is ignored. */
	addValue(value: string): boolean {
		if (value.length < PREFIX_LENGTH || this.#values.has(value)) return false;
		this.#values.add(value);
		this.#addToIndex(hashPrefix(value), value.length);
		return true;
	}

	/**
	 * Adds secrets by the fingerprints from an earlier `getFingerprints`. A fingerprint without a valid length is
	 * ignored.
	 */
	addFingerprints(fingerprints: Iterable<string>): this {
		for (const fingerprint of fingerprints) {
			const [length = 0, prefixHash = 0] = fingerprint.split(".").map(Number);
			if (!(length >= PREFIX_LENGTH)) continue;
			this.#fingerprints.add(fingerprint);
			this.#addToIndex(prefixHash, length);
		}
		return this;
	}

	/** Adds the secrets that `text` identifies by context, except ordinary words and names. */
	scanText(text: string): this {
		for (const value of findDistinctiveSecrets(text)) this.addValue(value);
		return this;
	}

	/**
	 * Returns fingerprints with which a later session can mask these secrets without storing them. A weak password can be
	 * guessed from its fingerprint, so they must not leave this machine. Above `MAX_FINGERPRINTS`, those of the shortest
	 * values are kept, since those are the passwords that people chose.
	 */
	getFingerprints(): string[] {
		const shortestValues = [...this.#values].sort((a, b) => a.length - b.length).slice(0, MAX_FINGERPRINTS);
		const fingerprints = new Set([...shortestValues.map(fingerprintSecret), ...this.#fingerprints]);
		return [...fingerprints].sort((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10)).slice(0, MAX_FINGERPRINTS);
	}

	/** Returns the range of every occurrence of a known secret in `text`. Ranges may overlap. */
	findRanges(text: string): TextRange[] {
		const ranges: TextRange[] = [];
		if (this.#lengthsByPrefixHash.size === 0) return ranges;
		let hash = 0;
		for (let position = 0; position < text.length; position++) {
			hash = updateRollingHash(hash, text.charCodeAt(position));
			const lengths = this.#lengthsByPrefixHash.get(hash);
			const start = position + 1 - PREFIX_LENGTH;
			if (!lengths || start < 0) continue;
			for (const length of lengths)
				if (this.#isKnown(text.slice(start, start + length))) ranges.push([start, start + length]);
		}
		return ranges;
	}

	#isKnown(value: string): boolean {
		return this.#values.has(value) || (this.#fingerprints.size > 0 && this.#fingerprints.has(fingerprintSecret(value)));
	}

	#addToIndex(prefixHash: number, length: number): void {
		this.#lengthsByPrefixHash.getOrInsertComputed(prefixHash, () => new Set()).add(length);
	}
}
