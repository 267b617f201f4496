using System;
using System.Collections;
using System.Globalization;
using System.Text;

namespace Semel.Link
{
    /// <summary>Writes JSON in ASCII, so that its length is its size in bytes.</summary>
    public sealed class JsonWriter
    {
        private static readonly CultureInfo Invariant = CultureInfo.InvariantCulture;

        private readonly StringBuilder json = new StringBuilder();
        private readonly int mostBytes;

        private JsonWriter(int mostBytes)
        {
            this.mostBytes = mostBytes;
        }

        /// <summary>
        /// Takes null, bools, numbers, strings, dictionaries with string keys, and sequences.
        /// Throws a FormatException for anything else, and for more than fits in a frame.
        /// </summary>
        public static string Write(object value, int mostBytes = Protocol.FrameBytes - 1)
        {
            var writer = new JsonWriter(mostBytes);
            writer.Value(value, 0);
            return writer.json.ToString();
        }

        private void Value(object value, int depth)
        {
            if (depth > JsonReader.Deepest)
                throw new FormatException($"it is nested over {JsonReader.Deepest} deep");
            if (value == null)
                Append("null");
            else if (value is bool)
                Append((bool)value ? "true" : "false");
            else if (value is string)
                Text((string)value);
            else if (value is double || value is float)
                Real(Convert.ToDouble(value));
            else if (IsExactNumber(value))
                Append(Convert.ToString(value, Invariant));
            else if (value is IDictionary)
                Fields((IDictionary)value, depth + 1);
            else if (value is IEnumerable)
                Items((IEnumerable)value, depth + 1);
            else
                throw new FormatException($"a {value.GetType().Name} is not JSON");
        }

        private static bool IsExactNumber(object value)
        {
            return value is int || value is long || value is short || value is sbyte
                || value is uint || value is ulong || value is ushort || value is byte
                || value is decimal || value is JsonDigits;
        }

        private void Real(double value)
        {
            if (double.IsNaN(value) || double.IsInfinity(value))
                throw new FormatException("a number that is not finite is not JSON");
            // Seventeen digits always read back as the same number, which the format "R" does not.
            var digits = value.ToString("G17", Invariant);
            Append(digits.IndexOfAny(new[] { '.', 'E' }) < 0 ? digits + ".0" : digits);
        }

        private void Text(string text)
        {
            Append("\"");
            foreach (var letter in text)
            {
                if (letter == '"' || letter == '\\')
                    json.Append('\\').Append(letter);
                else if (letter < ' ' || letter > '~')
                    json.Append("\\u").Append(((int)letter).ToString("x4"));
                else
                    json.Append(letter);
                RequireRoom();
            }
            Append("\"");
        }

        private void Fields(IDictionary fields, int depth)
        {
            Append("{");
            var separator = "";
            foreach (DictionaryEntry field in fields)
            {
                if (!(field.Key is string))
                    throw new FormatException("a key that is no string is not JSON");
                Append(separator);
                Text((string)field.Key);
                Append(":");
                Value(field.Value, depth);
                separator = ",";
            }
            Append("}");
        }

        private void Items(IEnumerable items, int depth)
        {
            Append("[");
            var separator = "";
            foreach (var item in items)
            {
                Append(separator);
                Value(item, depth);
                separator = ",";
            }
            Append("]");
        }

        private void Append(string part)
        {
            json.Append(part);
            RequireRoom();
        }

        private void RequireRoom()
        {
            if (json.Length > mostBytes)
                throw new FormatException($"it is over the limit of {mostBytes} bytes");
        }
    }
}
