using System;
using System.Collections.Generic;
using System.Globalization;
using System.Text;
using System.Text.RegularExpressions;

namespace Semel.Link
{
    /// <summary>Reads one JSON object, or throws a FormatException that says where not.</summary>
    public sealed class JsonReader
    {
        // A stack overflow cannot be caught, and would end the host's process.
        internal const int Deepest = 1000;

        private static readonly CultureInfo Invariant = CultureInfo.InvariantCulture;
        private static readonly Regex NumberPattern =
            new Regex(@"\G-?(?:0|[1-9][0-9]*)((?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)");

        private readonly string text;
        private int at;

        private JsonReader(string text)
        {
            this.text = text;
        }

        public static JsonObject Read(string text)
        {
            var reader = new JsonReader(text);
            reader.Expect("{");
            var result = reader.RestOfObject(1);
            reader.SkipSpace();
            if (reader.at < text.Length)
                throw reader.Expected("the end");
            return result;
        }

        private object Value(int depth)
        {
            if (depth > Deepest)
                throw new FormatException($"a line is nested over the limit of {Deepest} deep");
            if (Take("\"")) return RestOfString();
            if (Take("{")) return RestOfObject(depth + 1);
            if (Take("[")) return RestOfArray(depth + 1);
            if (Take("true")) return true;
            if (Take("false")) return false;
            if (Take("null")) return null;
            return Number();
        }

        private JsonObject RestOfObject(int depth)
        {
            var fields = new JsonObject();
            if (Take("}"))
                return fields;
            do
            {
                Expect("\"");
                var name = RestOfString();
                Expect(":");
                fields[name] = Value(depth);
            } while (Take(","));
            Expect("}");
            return fields;
        }

        private List<object> RestOfArray(int depth)
        {
            var items = new List<object>();
            if (Take("]"))
                return items;
            do
            {
                items.Add(Value(depth));
            } while (Take(","));
            Expect("]");
            return items;
        }

        private string RestOfString()
        {
            var result = new StringBuilder();
            for (var next = Next(); next != '"'; next = Next())
            {
                if (next < ' ')
                    throw Expected("an escape");
                result.Append(next == '\\' ? RestOfEscape() : next);
            }
            return result.ToString();
        }

        private char RestOfEscape()
        {
            var letter = Next();
            var index = "\"\\/bfnrt".IndexOf(letter);
            if (index >= 0)
                return "\"\\/\b\f\n\r\t"[index];
            if (letter != 'u')
                throw Expected("an escape");
            var hex = new string(new[] { Next(), Next(), Next(), Next() });
            return (char)ushort.Parse(hex, NumberStyles.AllowHexSpecifier, Invariant);
        }

        private object Number()
        {
            var match = NumberPattern.Match(text, at);
            if (!match.Success)
                throw Expected("a value");
            at += match.Length;
            if (match.Groups[1].Length == 0)
            {
                long whole;
                if (long.TryParse(match.Value, NumberStyles.Integer, Invariant, out whole))
                    return whole;
                return new JsonDigits(match.Value);
            }
            double real;
            if (double.TryParse(match.Value, NumberStyles.Float, Invariant, out real))
                return real;
            throw Expected("a smaller number");
        }

        private char Next()
        {
            if (at == text.Length)
                throw Expected("more");
            return text[at++];
        }

        private bool Take(string token)
        {
            SkipSpace();
            if (string.CompareOrdinal(text, at, token, 0, token.Length) != 0)
                return false;
            at += token.Length;
            return true;
        }

        private void Expect(string token)
        {
            if (!Take(token))
                throw Expected(token);
        }

        private void SkipSpace()
        {
            while (at < text.Length && " \t\r\n".IndexOf(text[at]) >= 0)
                at++;
        }

        private FormatException Expected(string what)
        {
            return new FormatException($"a line is no JSON object: expected {what} at {at}");
        }
    }
}
