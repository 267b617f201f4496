using System;
using System.Linq;
using System.Reflection;
using Semel.Link;
using Server;
using Server.Mobiles;

namespace Semel.Shard
{
    /// <summary>What to spawn and where. All of it is checked before anything appears.</summary>
    internal sealed class SpawnOrder
    {
        private const int MostCreatures = 100;
        private const int WidestRadius = 50;

        private readonly ConstructorInfo constructor;
        private readonly Map map;
        private readonly Point3D centre;
        private readonly int radius;

        public SpawnOrder(JsonObject args)
        {
            Count = args.Whole("count", 1, MostCreatures);
            radius = args.Whole("radius", 0, WidestRadius);
            constructor = ConstructorOf(args.Text("creature", Protocol.NameChars));
            map = MapNamed(args.Text("facet", Protocol.NameChars));
            var x = args.Whole("x", 0, map.Width - 1);
            var y = args.Whole("y", 0, map.Height - 1);
            var z = args.Get("z") == null ? map.GetAverageZ(x, y) : args.Whole("z", -128, 127);
            centre = new Point3D(x, y, z);
        }

        public int Count { get; }

        public BaseCreature Construct()
        {
            var defaults = constructor.GetParameters().Select(parameter => parameter.DefaultValue);
            return (BaseCreature)constructor.Invoke(defaults.ToArray());
        }

        public void Place(BaseCreature creature)
        {
            var spot = map.GetSpawnPosition(centre, radius);
            creature.Home = centre;
            creature.RangeHome = Math.Max(radius, 1); // zero would pin it to one tile
            creature.OnBeforeSpawn(spot, map);
            creature.MoveToWorld(spot, map);
            creature.OnAfterSpawn();
            creature.Tamable = false; // or teardown would have to take a player's pet
        }

        /// <summary>Only a creature that staff could make with "add" and its name alone.</summary>
        private static ConstructorInfo ConstructorOf(string name)
        {
            var found = ScriptCompiler.FindTypesByName(name, true)
                .Where(type => type.IsSubclassOf(typeof(BaseCreature)) && !type.IsAbstract)
                .SelectMany(type => type.GetConstructors())
                .Where(each => each.IsDefined(typeof(ConstructableAttribute), false))
                .Where(each => each.GetParameters().All(parameter => parameter.IsOptional))
                .OrderBy(each => each.GetParameters().Length)
                .FirstOrDefault();
            if (found == null)
                throw new Refusal($"the shard has no creature '{name}' that it can spawn");
            return found;
        }

        private static Map MapNamed(string facet)
        {
            var found = Map.AllMaps.Find(map =>
                map != Map.Internal && facet.Equals(map.Name, StringComparison.OrdinalIgnoreCase));
            if (found == null)
                throw new Refusal($"the shard has no facet '{facet}'");
            return found;
        }
    }
}
