// The table in which a reader lists every row type of its format, so that a type from a newer version is noticed.

import { collectStrings } from "../utils/text.ts";
import type { JsonObject } from "./jsonl.ts";

/** For each handling, the row types with their subtypes, which are separated by whitespace. "" stands for no subtype. */
export type RowTypeTable<Handling extends string> = Readonly<Record<Handling, Readonly<Record<string, string>>>>;

/** `subtype` is "" for a type that has none. */
export interface RowType {
	readonly type: string;
	readonly subtype: string;
}

/** Returns the name of a row type, such as `attachment/plan_mode`. */
export const formatRowType = ({ type, subtype }: RowType): string => (subtype ? `${type}/${subtype}` : type);

/** Returns a function that gets the handling of a row type in `table`, or undefined for an unknown type. */
export function indexRowTypes<Handling extends string>(
	table: RowTypeTable<Handling>,
): (rowType: RowType) => Handling | undefined {
	const handlingsByType = new Map<string, Map<string, Handling>>();
	for (const handling of Object.keys(table) as Handling[])
		for (const [type, subtypes] of Object.entries(table[handling]))
			for (const subtype of subtypes.trim().split(/\s+/))
				handlingsByType.getOrInsert(type, new Map()).set(subtype, handling);
	return ({ type, subtype }) => handlingsByType.get(type)?.get(subtype);
}

/** Returns true if `fields` contain a text of several words. Ids, counters and flags cannot state a task or a rule. */
export function containsProse({ cwd: _, ...fields }: JsonObject): boolean {
	return collectStrings(fields).some((text) => /\S\s+\S|\p{Lo}{2}/u.test(text));
}
